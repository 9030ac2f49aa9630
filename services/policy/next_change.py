"""When an autoscaler's decision can next change, although its readings and the world do not.

A simulation skips the readings before then. A rule that depends on time must list its deadline
here. test_skipping_passes_changes_no_result compares runs with and without skipping.
"""

from collections.abc import Iterator
from math import inf

from msgspec.structs import replace

from tidelog.services.policy.hpa_and_target_tracking import assess
from tidelog.services.policy.instance_warmup import warmup_ends
from tidelog.services.policy.rate_limits import rate_limit_ends
from tidelog.services.policy.scale_to_zero import SHORTEST_WAKE_SECONDS
from tidelog.services.policy.stabilization import recommendation_of, window_ends
from tidelog.shared.model.base import Instant
from tidelog.shared.model.log.inputs import ScalerReading
from tidelog.shared.model.scaling.autoscaler import Assessment, Scaler
from tidelog.shared.model.scaling.metric_targets import PROPAGATION_SECONDS
from tidelog.shared.model.scaling.steps_and_reasons import RateLimited, Tracked
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World


def next_change(
    world: World, scaler: Scaler, target: Workload, reading: ScalerReading, assessment: Assessment
) -> Instant:
    """The first time after this reading at which an equal one could be assessed differently."""
    now, recommended = reading.time, recommendation_of(assessment)
    has_peers = len(world.referrers(Scaler, target)) > 1
    highest = reading.history.highest
    if has_peers and (highest is None or highest.size < recommended):
        return now + 1  # Peers that were assessed first have not seen this recommendation yet.
    if _is_held_by_noise(world, scaler, target, reading, assessment):
        return now + 1
    deadlines = [
        *warmup_ends(target, now),
        *_readiness_deadlines(world, target),
        *_settling_deadlines(scaler, target, may_sleep=reading.has_requests is not None),
    ]
    if has_peers or recommended != assessment.start:
        deadlines += window_ends(reading.history, recommended)
    if any(isinstance(step, RateLimited) for step in assessment.steps):
        deadlines += rate_limit_ends(scaler.spec.scaling_behavior, target.changes)
    return min((time for time in deadlines if time > now), default=inf)


def _is_held_by_noise(
    world: World, scaler: Scaler, target: Workload, reading: ScalerReading, assessment: Assessment
) -> bool:
    """True if only the noise margin prevents scaling. The margin shrinks every second."""
    steps = assessment.steps
    if not any(isinstance(step, Tracked) and step.kept in {"noise", "left out"} for step in steps):
        return False
    certain = tuple(replace(measure, noise_margin=0) for measure in reading.values)
    later = assess(world, scaler, target, replace(reading, values=certain))
    return recommendation_of(later) != recommendation_of(assessment)


def _readiness_deadlines(world: World, target: Workload) -> Iterator[Instant]:
    """When pods that have just started, or just become ready, begin to count."""
    for pod in world.pods_of(target):
        yield from (
            time + PROPAGATION_SECONDS for time in (pod.started, pod.status.ready_since) if time
        )


def _settling_deadlines(scaler: Scaler, target: Workload, *, may_sleep: bool) -> Iterator[Instant]:
    """When the last change of size has had time to show in the metrics."""
    if target.changes and (finished := target.changes[-1].finished) is not None:
        for metric in scaler.spec.metric_targets:
            if may_sleep or not metric.is_per_pod:
                yield finished + SHORTEST_WAKE_SECONDS
                yield finished + metric.period
