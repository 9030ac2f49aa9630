"""When a reading can change although the samples and the world do not. Pure.

A simulation skips the passes before then.
"""

from collections.abc import Iterator
from math import ceil

from tidelog.services.metrics.readings.autoscaler_samples import (
    HELD_SECONDS,
    SUMMED,
    is_built_in,
)
from tidelog.services.metrics.readings.autoscaler_values import (
    START_UP_SECONDS,
)
from tidelog.services.metrics.sources.scraping import stale_after
from tidelog.shared.model.base import Instant
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log.inputs import ScalerReading
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.scaling.metric_targets import MetricTarget, MetricValue
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World


def deadlines(world: World, reading: ScalerReading) -> Iterator[Instant]:
    scaler = world.get(Scaler, reading.uid)
    if scaler is None or scaler.generation != reading.generation:
        return
    if target := world.find(Workload, scaler.namespace, scaler.spec.target):
        pods = world.pods_of(target)
        scaled_at = target.changes[-1].finished if target.changes else None
        for metric, measure in zip(scaler.spec.metric_targets, reading.values, strict=True):
            yield from _sample_deadlines(metric, measure, pods, reading.time)
            if scaled_at is not None and not (metric.is_per_pod and is_built_in(metric)):
                yield ceil(scaled_at)  # From then on, a sample is newer than the scaling.


def _sample_deadlines(
    metric: MetricTarget, measure: MetricValue, pods: list[Pod], now: Instant
) -> Iterator[Instant]:
    """When samples start or stop counting towards a measure."""
    if metric.statistic in SUMMED:
        yield now + 1
    if measure.sampled is not None:
        is_overdue = is_built_in(metric) and measure.sampled < int(now)
        yield now + 1 if is_overdue else measure.sampled + HELD_SECONDS + 1
        if metric.is_per_pod:
            yield from (measure.sampled + stale_after(pod) + 1 for pod in pods if pod.scraped)
    if metric.is_cpu:
        for pod in pods:
            if pod.uid not in measure.pods and (ready := pod.status.ready_since) is not None:
                yield ceil(ready + 0.5)
                yield ceil(ready + START_UP_SECONDS)
