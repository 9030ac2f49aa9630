"""What alarms and autoscalers read, by their specs. Pure."""

from collections.abc import Iterable
from math import ceil
from typing import NamedTuple

from msgspec.structs import replace

from tidelog.services.metrics.readings.autoscaler_samples import HELD_SECONDS, SUMMED
from tidelog.services.replay.simulation.demand import WorkloadName
from tidelog.shared.messages.samples import series_in_namespace
from tidelog.shared.model.alarms.alarm import SLOWEST_INTERVAL, AlarmSpec
from tidelog.shared.model.base import Resource
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.document import Document
from tidelog.shared.model.scaling.autoscaler import ScalerSpec
from tidelog.shared.model.scaling.metric_targets import MetricTarget


class Watchers(NamedTuple):
    alarms: list[tuple[SeriesName, AlarmSpec]]
    metric_targets: list[tuple[WorkloadName, MetricTarget]]
    policies: list[tuple[str, WorkloadName]]
    """Each one's name, and its target."""

    @staticmethod
    def among(things: Iterable[Document | Resource]) -> "Watchers":
        found = Watchers([], [], [])
        for thing in things:
            spec, namespace = thing.spec, thing.namespace
            if isinstance(spec, AlarmSpec):
                found.alarms.append((series_in_namespace(namespace, spec.series), spec))
            elif isinstance(spec, ScalerSpec):
                found.metric_targets.extend(
                    (WorkloadName(namespace, spec.target), metric) for metric in spec.metric_targets
                )
                found.policies.append((thing.name, WorkloadName(namespace, spec.target)))
        return found

    def series_behind(self, workload: WorkloadName) -> list[SeriesName]:
        """The series of the alarms that invoke the workload's policies."""
        own = {name for name, target in self.policies if target == workload}
        return [s for s, spec in self.alarms if own & {each.policy for each in spec.all_actions}]

    @property
    def names(self) -> set[str]:
        return {series.name for series, _ in self.alarms} | {
            metric.name for _, metric in self.metric_targets
        }

    @property
    def look_back(self) -> int:
        """The most seconds of history that a reading covers."""
        ranges = (spec.range_periods * spec.period + spec.interval for _, spec in self.alarms)
        return max(
            [
                HELD_SECONDS,
                *ranges,
                *(metric.period + HELD_SECONDS for _, metric in self.metric_targets),
            ]
        )

    def publish_interval(self, name: str) -> int:
        """How often to publish a constant value, so that no alarm or autoscaler lacks data."""
        periods = [spec.period for series, spec in self.alarms if series.name == name]
        periods += [
            _publish_interval(metric) for _, metric in self.metric_targets if metric.name == name
        ]
        return min(periods, default=SLOWEST_INTERVAL)


def _publish_interval(metric: MetricTarget) -> int:
    if metric.statistic in SUMMED:
        return metric.period
    # Each new sample of a Value can scale again. Others only need to be kept from expiring.
    return SLOWEST_INTERVAL if metric.basis == "Value" else HELD_SECONDS


def reads(metric: MetricTarget, series: SeriesName) -> bool:
    return (
        not metric.is_per_pod
        and metric.name == series.name
        and metric.namespace in {None, series.namespace}
        and metric.selector.matches(series.dimensions)
    )


def pods_for(load: float, capacity: float) -> int:
    return max(0, ceil(round(load / capacity, 9)))


def is_same(watched: SeriesName, series: SeriesName) -> bool:
    return replace(watched, unit=None) == replace(series, unit=None)
