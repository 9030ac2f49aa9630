"""What a HorizontalPodAutoscaler or a target-tracking policy does with a reading."""

from tidelog.services.policy.adjustment import WarmUp, bound, warm_up
from tidelog.services.policy.outcomes import Outcome, barred, is_news, shadowed, warmup_of
from tidelog.services.policy.rate_limits import limit_rate, stabilize
from tidelog.services.policy.ratio import Fleet, propose
from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.events.sizes import BoundsMoved, Held, ScaleRequested
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import Recall, Scale, ScalerReading, Wake
from tidelog.shared.model.scaling.autoscaler import Assessment, Autoscaler, Scaler
from tidelog.shared.model.scaling.metric_targets import PASS_SECONDS
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.scaling.steps_and_reasons import (
    Agreed,
    AnyReason,
    Awake,
    Bounded,
    Idle,
    NoChange,
    Steps,
    SwitchedOff,
    Tracked,
    Unmeasured,
    Woken,
)
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, done, subject
from tidelog.shared.rules.scale_to_zero import bounds_of, can_wake, leaves_zero, services_of

SHORTEST_WAKE_SECONDS = 3
"""By then, the request that woke it shows in the readings."""


def addressee(
    world: World, signal: ScalerReading | Wake, now: Instant
) -> tuple[Scaler, Workload] | None:
    """The autoscaler and its target, if the signal still counts."""
    scaler = world.get(Scaler, signal.uid)
    target = scaler and world.find(Workload, scaler.namespace, scaler.spec.target)
    if scaler and target and scaler.generation == signal.generation and signal.is_fresh(1, now):
        return scaler, target
    return None


def take_up_reading(world: World, reading: ScalerReading, now: Instant) -> Decision:
    found = addressee(world, reading, now)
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
    # Limits count from the changes that were made, so the last request is answered first.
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
        outcome = shadowed(scaler, request)
    elif reason := _hold(world, scaler, target, assessment, now):
        outcome = Held(scaler.ref, reason, resource=target.ref, cause=cause)
    else:
        return Decision()
    return Decision([outcome] if is_news(world, outcome, scaler, target, now) else [])


def _is_bounded(assessment: Assessment) -> bool:
    return any(isinstance(step, Bounded) for step in assessment.steps)


def _hold(
    world: World, scaler: Scaler, target: Workload, assessment: Assessment, now: Instant
) -> AnyReason | None:
    """Why it did not act, if it had cause to. Resting at its size or its minimum is no event."""
    if assessment.barred:
        return assessment.barred
    if any(isinstance(step, Unmeasured) for step in assessment.steps):
        # Whatever has just started has no samples, and that is no news.
        starts = (scaler.created, *(pod.created for pod in world.pods_of(target)))
        return NoChange(assessment.steps) if now - max(starts) >= PASS_SECONDS else None
    wish = max(assessment.wish or 0, bounds_of(scaler, target)[0])
    return NoChange(assessment.steps) if wish != assessment.start else None


def assess(world: World, scaler: Scaler, target: Workload, reading: ScalerReading) -> Assessment:
    """At the reading's own time, or its lateness would decide in which pass a window ends."""
    now = reading.time
    size, limit = target.requested_size, world.settings.max_pods_per_group
    start, paces = size.desired, scaler.spec.paces
    lowest, highest = bounds_of(scaler, target)
    if reason := barred(scaler, target):
        return Assessment(start, barred=reason)
    if start == 0 and not leaves_zero(scaler, target):
        return Assessment(start, barred=SwitchedOff())
    if steps := bound(start, lowest, highest, size, limit):
        return Assessment(start, steps)

    warming = warm_up(target, now) if isinstance(scaler, Policy) else WarmUp()
    steps = warming.leave_out(start) + _ask_metrics(world, scaler, target, reading, warming, now)
    if lowest == 0:
        steps += _sleep(world, scaler, target, reading, steps, now)

    def wanted() -> int:
        return steps[-1].size if steps else start

    wish = wanted()
    steps += warming.hold(wanted(), start)
    steps += stabilize(wanted(), start, paces, reading.recall)
    steps += _agree(world, wanted(), start, reading.recall)
    steps += bound(wanted(), lowest, highest, size, limit)
    if start:
        steps += limit_rate(wanted(), start, paces, target.changes_until(now), now)
    else:
        steps += limit_rate(max(1, wanted()), 1, paces, (), now)
    return Assessment(start, steps, wish)


def _ask_metrics(
    world: World,
    scaler: Scaler,
    target: Workload,
    reading: ScalerReading,
    warming: WarmUp,
    now: Instant,
) -> Steps:
    """What each metric asks for, the largest last."""
    size = target.requested_size.desired
    pods = sorted((pod for pod in world.pods_of(target) if pod.active), key=lambda p: p.created)
    # Pods that are asked for and not made yet are among those in warm-up.
    warm = pods[: max(0, max(len(pods), size) - warming.pods)]
    fleet = Fleet(
        size - min(size - 1, warming.pods) if size else 0,
        warm or pods,
        since_change=_since_change(target, now),
    )
    proposals = (
        propose(aim, measure, fleet, scaler.spec.paces, now)
        for aim, measure in zip(scaler.spec.aims, reading.measures, strict=True)
        if size or not aim.is_per_pod
    )
    return tuple(sorted(proposals, key=lambda step: (step.size, isinstance(step, Tracked))))


def _since_change(target: Workload, now: Instant) -> Seconds:
    changes = target.changes_until(now)
    return now - (changes[-1].finished or now) if changes else float("inf")


def _sleep(
    world: World,
    scaler: Scaler,
    target: Workload,
    reading: ScalerReading,
    steps: Steps,
    now: Instant,
) -> Steps:
    """Whether it has a last pod. Even an idle one uses something, so the ratio cannot say."""
    wish = steps[-1].size if steps else 0
    if not target.requested_size.desired:
        return (Awake(1, "requests"),) if reading.has_requests and not wish else ()
    is_needed = (
        isinstance(step, Unmeasured)
        or (isinstance(step, Tracked) and step.size and not step.aim.is_per_pod)
        for step in steps
    )
    if wish > 1 or any(is_needed):
        return ()
    last: Idle | Awake = Idle(0)
    if not services_of(world, target):
        if all(aim.is_per_pod for aim in scaler.spec.aims):
            last = Awake(1, "unwakeable")
    elif reading.has_requests is None:
        last = Awake(1, "unknown")
    elif reading.has_requests:
        last = Awake(1, "requests")
    elif _since_change(target, now) < SHORTEST_WAKE_SECONDS:
        last = Awake(1, "scaling")
    return () if last.size == wish else (last,)


def _agree(world: World, wish: int, size: int, recall: Recall) -> Steps:
    needs = [(need, uid) for uid, need in recall.peers.items() if uid in world.resources]
    need, uid = max(needs, default=(0, ""))
    if wish < size and need > wish:
        return (Agreed(min(size, need), world.resources[uid].ref),)
    return ()


def wake(world: World, signal: Wake, now: Instant) -> Decision:
    """The first pod comes at once, whatever the limits. Readings ask for any more."""
    found = addressee(world, signal, now)
    if found is None or found[1].requested_size.desired or not can_wake(*found):
        return Decision()
    scaler, target = found
    steps = (Woken(1, signal.service),)
    return Decision(
        [ScaleRequested(scaler.ref, 0, 1, steps, resource=target.ref, cause=scaler.applied)]
    )


def move_bounds(world: World, command: Scale) -> Decision:
    autoscaler = subject(world, Autoscaler, command.resource)
    old, asked = autoscaler.bounds, command.resize
    if asked.desired is not None:
        raise Refused(
            f"{autoscaler.ref} has only bounds. Give --min or --max, "
            f"or scale {autoscaler.spec.target}"
        )
    new = old.resized(asked)
    if not 0 <= new.minimum <= new.maximum or new.maximum < 1:
        raise Refused(
            f"{autoscaler.ref} cannot have bounds of {new.minimum} to {new.maximum}. "
            "The maximum must be at least 1, and at least the minimum"
        )
    moved = BoundsMoved(old, new, resource=autoscaler.ref, cause=command.who)
    return done(autoscaler.ref, "scaled", [moved] if new != old else [])
