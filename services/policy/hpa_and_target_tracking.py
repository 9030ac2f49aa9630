"""What a HorizontalPodAutoscaler, or a tracking or forecast policy, does with a reading."""

from collections.abc import Sequence
from operator import attrgetter

from tidelog.services.policy import forecast
from tidelog.services.policy.bounds import bound
from tidelog.services.policy.instance_warmup import WarmUp, warm_up, warmup_of
from tidelog.services.policy.outcomes import Outcome, apply_dry_run, blocked_reason, should_record
from tidelog.services.policy.rate_limits import limit_rate
from tidelog.services.policy.ratio import Capacity, Proposer, proposer
from tidelog.services.policy.scale_to_zero import decide_last_pod
from tidelog.services.policy.stabilization import stabilize
from tidelog.services.policy.targets import find_scaler_and_target, seconds_since_scaling
from tidelog.shared.model.base import Instant
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events.sizes import Held, ScaleRequested
from tidelog.shared.model.log.inputs import RecommendationHistory, ScalerReading
from tidelog.shared.model.scaling.autoscaler import Assessment, Autoscaler, Scaler
from tidelog.shared.model.scaling.metric_targets import SYNC_PERIOD_SECONDS, MetricValue
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.scaling.steps_and_reasons import (
    Agreed,
    AnyReason,
    Bounded,
    NoChange,
    Steps,
    SwitchedOff,
    Tracked,
    Unmeasured,
)
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision
from tidelog.shared.rules.scale_to_zero import bounds_of, scales_from_zero

Proposers = dict[int, Proposer]
"""The rule of each metric that counts, by its place among the autoscaler's."""


def on_reading(world: World, reading: ScalerReading, now: Instant) -> Decision:
    found = find_scaler_and_target(world, reading, now)
    if found is None:
        return Decision()
    return act_on(world, *found, reading, assess(world, *found, reading), now)


def act_on(
    world: World,
    scaler: Scaler,
    target: Workload,
    reading: ScalerReading,
    assessment: Assessment,
    now: Instant,
) -> Decision:
    # Rate limits count completed changes, so wait until the last request is answered.
    if target.requests:
        return Decision()
    cause = scaler.applied
    if isinstance(scaler, Autoscaler) and scaler.bounded_by and _is_bounded(assessment):
        cause = scaler.bounded_by
    outcome: Outcome
    if assessment.size != assessment.start:
        request = ScaleRequested(
            policy=scaler.ref,
            old=assessment.start,
            new=assessment.size,
            steps=assessment.steps,
            warmup=warmup_of(scaler, target),
            least_busy=reading.least_busy if assessment.size < assessment.start else (),
            resource=target.ref,
            cause=cause,
        )
        outcome = apply_dry_run(scaler, request)
    elif reason := _hold_reason(world, scaler, target, assessment, now):
        outcome = Held(scaler.ref, reason, resource=target.ref, cause=cause)
    else:
        return Decision()
    return Decision([outcome] if should_record(world, outcome, scaler, target, now) else [])


def _is_bounded(assessment: Assessment) -> bool:
    return any(isinstance(step, Bounded) for step in assessment.steps)


def _hold_reason(
    world: World, scaler: Scaler, target: Workload, assessment: Assessment, now: Instant
) -> AnyReason | None:
    """Why it did not scale although it had cause to. Staying at the right size needs no reason."""
    if assessment.blocked_by:
        return assessment.blocked_by
    if any(isinstance(step, Unmeasured) for step in assessment.steps):
        # New pods and new autoscalers have no samples yet, which is not worth an event.
        starts = (scaler.created, *(pod.created for pod in world.pods_of(target)))
        return NoChange(assessment.steps) if now - max(starts) >= SYNC_PERIOD_SECONDS else None
    wanted = max(assessment.recommendation or 0, bounds_of(scaler, target)[0])
    return NoChange(assessment.steps) if wanted != assessment.start else None


def assess(
    world: World,
    scaler: Scaler,
    target: Workload,
    reading: ScalerReading,
    proposers: Proposers | None = None,
) -> Assessment:
    """Work out the size to ask for, with the steps that lead to it.

    It uses the reading's time, not the clock, so that a delayed reading gives the same result.
    A caller that already has the `proposers_for` the reading may pass them.
    """
    now = reading.time
    size, limit = target.requested_size, world.settings.max_pods_per_group
    start, scaling_behavior = size.desired, scaler.spec.scaling_behavior
    lowest, highest = bounds_of(scaler, target)
    if reason := blocked_reason(scaler, target):
        return Assessment(start, blocked_by=reason)
    if start == 0 and not scales_from_zero(scaler, target):
        return Assessment(start, blocked_by=SwitchedOff())
    if steps := bound(start, lowest, highest, size, limit):
        # Its own maximum must not undo what another autoscaler has just asked for.
        if agreed := _agree_with_peers(world, steps[-1].size, start, reading.history):
            return Assessment(start, steps + agreed, steps[-1].size)
        return Assessment(start, steps)

    warming = _warming(scaler, target, now)
    if scaler.spec.forecast:
        steps = forecast.recommend(
            scaler.spec.forecast, reading, start, _active_pods(world, target)
        )
    else:
        proposals = propose(
            proposers or proposers_for(world, scaler, target, reading), reading.values
        )
        proposals.sort(key=lambda step: (step.size, isinstance(step, Tracked)))
        steps = (*warming.leave_out(start), *proposals)
    if lowest == 0:
        steps += decide_last_pod(world, scaler, target, reading, steps, now)

    def wanted() -> int:
        return steps[-1].size if steps else start

    recommended = wanted()
    steps += warming.hold(wanted(), start)
    steps += stabilize(wanted(), start, scaling_behavior, reading.history)
    steps += _agree_with_peers(world, wanted(), start, reading.history)
    steps += bound(wanted(), lowest, highest, size, limit)
    if start:
        steps += limit_rate(wanted(), start, scaling_behavior, target.changes_until(now), now)
    else:
        steps += limit_rate(max(1, wanted()), 1, scaling_behavior, (), now)
    return Assessment(start, steps, recommended)


def proposers_for(
    world: World, scaler: Scaler, target: Workload, reading: ScalerReading
) -> Proposers:
    if scaler.spec.forecast:
        return {}
    now, size = reading.time, target.requested_size.desired
    warming, pods = _warming(scaler, target, now), _active_pods(world, target)
    # Pods that are requested but not created yet count as warming up.
    warm = pods[: max(0, max(len(pods), size) - warming.pods)]
    capacity = Capacity(
        size - min(size - 1, warming.pods) if size else 0,
        warm or pods,
        since_change=seconds_since_scaling(target, now),
    )
    measures = enumerate(zip(scaler.spec.metric_targets, reading.values, strict=True))
    return {
        index: proposer(metric, measure, capacity, scaler.spec.scaling_behavior, now)
        for index, (metric, measure) in measures
        if size or not metric.is_per_pod
    }


def propose(proposers: Proposers, values: Sequence[MetricValue]) -> list[Tracked | Unmeasured]:
    """The size that each metric recommends."""
    return [rule(values[index]) for index, rule in proposers.items()]


def _warming(scaler: Scaler, target: Workload, now: Instant) -> WarmUp:
    waits = isinstance(scaler, Policy) and not scaler.spec.forecast
    return warm_up(target, now) if waits else WarmUp()


def _active_pods(world: World, target: Workload) -> list[Pod]:
    """The oldest first."""
    return sorted([pod for pod in world.pods_of(target) if pod.active], key=attrgetter("created"))


def _agree_with_peers(world: World, wanted: int, size: int, recall: RecommendationHistory) -> Steps:
    """With several autoscalers on one target, it scales in only as far as all of them allow."""
    needs = [(need, uid) for uid, need in recall.peers.items() if uid in world.resources]
    need, uid = max(needs, default=(0, ""))
    if wanted < size and need > wanted:
        return (Agreed(min(size, need), world.resources[uid].ref),)
    return ()
