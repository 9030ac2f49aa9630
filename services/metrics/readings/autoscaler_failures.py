"""Withholds a failing source's last value from autoscalers, and tells them why.

A sample stays valid for two minutes. That is long enough for the last 0 of a source that has gone
down to put a workload to sleep.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from tidelog.shared.model.alarms.metric_source import MetricSource
from tidelog.shared.model.base import Uid
from tidelog.shared.model.log.inputs import ScalerReading
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.scaling.metric_targets import MetricTarget, MetricValue
from tidelog.shared.model.world import World


def with_failures(
    world: World, failures: Mapping[Uid, str], scaler: Scaler, reading: ScalerReading
) -> ScalerReading:
    values = list(reading.values)
    for source in world.all(MetricSource):
        if source.uid in failures and source.namespace == scaler.namespace:
            problem = f"polling {source.ref} failed: {failures[source.uid]}"
            for index, metric in enumerate(scaler.spec.metric_targets):
                if _feeds(source, metric):
                    values[index] = MetricValue(problem=problem)
    return replace(reading, values=tuple(values))


def _feeds(source: MetricSource, metric: MetricTarget) -> bool:
    series = source.series
    if metric.is_resource or metric.name != series.name:
        return False
    if metric.namespace not in {None, series.namespace}:
        return False
    # A query adds dimensions of its own, which may be the ones that the selector asks for.
    unknown = metric.selector.match_labels if source.spec.prometheus else {}
    return metric.selector.matches(unknown | series.dimensions)
