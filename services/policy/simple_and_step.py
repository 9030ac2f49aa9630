"""Simple and step scaling policies, which run when an alarm or a user invokes them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Annotated, NamedTuple

from msgspec import Meta
from msgspec.structs import replace

from tidelog.services.policy.adjustment import simple_adjustment, step_adjustment
from tidelog.services.policy.cooldown import cooldown_of, cooldown_reason
from tidelog.services.policy.instance_warmup import warm_up, warmup_of
from tidelog.services.policy.outcomes import Outcome, apply_dry_run, blocked_reason, should_record
from tidelog.shared.model.alarms.alarm import BaseAlarm, ByHand, Evaluation, Evidence
from tidelog.shared.model.base import Cause, EventId, Instant, Number, Uid, Value
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.events.sizes import Held, ScaleRequested
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import Execute, Repeat, Repeats
from tidelog.shared.model.scaling.policy import Policy, Trigger
from tidelog.shared.model.scaling.steps_and_reasons import (
    AnyReason,
    NoChange,
    NoStep,
    Outbid,
    Outdated,
)
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, done, subject

BATCH_SECONDS = 0.05
"""How long an invocation waits for others on its target, as alarms are evaluated in turn."""
_PROMPT_SECONDS = 1


class Invocation(NamedTuple):
    policy: Policy
    trigger: Trigger
    cause: EventId
    """The firing, or for a repeat the alarm's change of state."""


class Breach(NamedTuple):
    """What a step policy picks its step by."""

    value: float
    threshold: float


def on_firings(world: World, uid: Uid, now: Instant) -> Decision:
    policy = world.get(Policy, uid)
    target = policy and world.find(Workload, policy.namespace, policy.spec.target)
    if not policy or not target or not policy.pending:
        return Decision()
    # Wait twice as long, so that a batch of repeats that is still open includes this firing.
    fired = policy.pending[0].time
    if fired <= now < fired + 2 * BATCH_SECONDS:
        return Decision(wake_at=fired + 2 * BATCH_SECONDS)
    return _answer(world, target, (), now)


def on_repeats(world: World, given: Repeats, now: Instant) -> Decision:
    target = world.get(Workload, given.uid)
    return _answer(world, target, given.repeats, now) if target else Decision()


def _answer(world: World, target: Workload, repeats: Sequence[Repeat], now: Instant) -> Decision:
    """Run a batch of invocations. The largest resulting size wins.

    Every fired action gets an outcome event, even if it loses. Repeats are throttled.
    """
    invocations = [*_fired(world, target), *_repeated(world, repeats, now)]
    outcomes = [_respond(world, target, invocation, now) for invocation in invocations]
    requests = (outcome for outcome in outcomes if isinstance(outcome, ScaleRequested))
    bids: list[ScaleRequested | Held] = [*requests, *_unchanged(invocations, outcomes)]
    best = max(bids, key=_size_asked, default=None)
    events: list[Outcome] = []
    for invocation, bid in zip(invocations, outcomes, strict=True):
        outcome = bid
        if best and bid is not best and isinstance(bid, ScaleRequested):
            lost = Outbid(bid.steps, best.policy, _size_asked(best))
            outcome = _held(target, invocation, lost)
        already_held = isinstance(outcome, Held) and any(isinstance(each, Held) for each in events)
        if not invocation.trigger.repeat or (
            not already_held and should_record(world, outcome, invocation.policy, target, now)
        ):
            events.append(outcome)
    return Decision(events)


def _unchanged(invocations: list[Invocation], outcomes: list[Outcome]) -> Iterator[Held]:
    """A policy that would keep the current size still wins over one that would scale in."""
    for invocation, outcome in zip(invocations, outcomes, strict=True):
        if invocation.policy.is_dry_run:
            continue
        if isinstance(outcome, Held) and isinstance(outcome.reason, NoChange):
            yield outcome


def _size_asked(bid: ScaleRequested | Held) -> int:
    if isinstance(bid, ScaleRequested):
        return bid.new
    assert isinstance(bid.reason, NoChange)
    return bid.reason.steps[-1].size


def _fired(world: World, target: Workload) -> Iterator[Invocation]:
    for policy in world.referrers(Policy, target):
        yield from (Invocation(policy, firing.trigger, firing.event) for firing in policy.pending)


def _repeated(world: World, repeats: Sequence[Repeat], now: Instant) -> Iterator[Invocation]:
    for repeat in repeats:
        policy, alarm = world.get(Policy, repeat.policy), world.get(BaseAlarm, repeat.uid)
        if policy and alarm and not policy.pending:
            is_current = (alarm.generation, alarm.changed_by) == (repeat.generation, repeat.since)
            used = repeat.time <= policy.acted_on and not is_ahead(policy.acted_on, now)
            if is_current and not used and repeat.is_fresh(alarm.spec.interval, now):
                yield Invocation(policy, repeat.trigger, repeat.since)


def _respond(world: World, target: Workload, invocation: Invocation, now: Instant) -> Outcome:
    """Run a policy once, for an alarm, as if it were the only one."""
    policy, trigger = invocation.policy, invocation.trigger
    # Use the evaluation's time, so that delivery latency cannot decide whether a cooldown is over.
    if 0 < now - trigger.evaluation.time < _PROMPT_SECONDS:
        now = trigger.evaluation.time
    alarm = world.get(BaseAlarm, trigger.alarm.uid)
    if alarm is None or (alarm.changed_by and alarm.changed_by > invocation.cause):
        return _held(target, invocation, Outdated())
    if blocked := blocked_reason(policy, target):
        return _held(target, invocation, blocked)
    run = _run(world, policy, _breach(policy, trigger), invocation.cause, now)
    if not isinstance(run, ScaleRequested):
        return _held(target, invocation, run)
    is_simple = policy.spec.policy_type == "SimpleScaling"
    if is_simple and (reason := cooldown_reason(world, target, run.steps, now)):
        return _held(target, invocation, reason)
    return apply_dry_run(policy, replace(run, trigger=trigger))


def _held(target: Workload, invocation: Invocation, reason: AnyReason) -> Held:
    return Held(
        invocation.policy.ref,
        reason,
        invocation.trigger,
        resource=target.ref,
        cause=invocation.cause,
    )


def _breach(policy: Policy, trigger: Trigger) -> Breach | None:
    values, threshold = _datapoints(trigger.evaluation)
    if not values:
        return None
    match policy.spec.metric_aggregation_type:
        case "Maximum":
            return Breach(max(values), threshold)
        case "Minimum":
            return Breach(min(values), threshold)
    return Breach(fmean(values), threshold)


_Finite = Annotated[float, Meta(gt=-1e300, lt=1e300)]


class _ReasonData(Value):
    recent_datapoints: tuple[_Finite, ...]
    threshold: _Finite


def _datapoints(evidence: Evidence) -> tuple[Sequence[float], float]:
    """The datapoints and the threshold. As on AWS, a state that is set by hand may bring them."""
    if isinstance(evidence, Evaluation):
        return [point.value for point in evidence.datapoints], evidence.threshold
    if isinstance(evidence, ByHand):
        with suppress(*codec.UNREADABLE):
            data = codec.decoder(_ReasonData)(evidence.data.encode())
            return data.recent_datapoints, data.threshold
    return (), 0


def execute(world: World, command: Execute, now: Instant) -> Decision:
    policy = subject(world, Policy, command.resource)
    target = world.find(Workload, policy.namespace, policy.spec.target)
    if target is None:
        raise Refused(f"{policy.spec.target} no longer exists", gone=True)
    breach = _given_breach(policy, command)
    waiting = cooldown_reason(world, target, (), now) if command.honor_cooldown else None
    stopped = blocked_reason(policy, target, by_hand=True) or waiting
    run = stopped or _run(world, policy, breach, command.who, now)
    if isinstance(run, NoChange):
        return done(policy.ref, "executed", [], f"{target.ref} stays as it is: {run}")
    if not isinstance(run, ScaleRequested):
        raise Refused(f"{policy.ref} did not scale {target.ref}: {run}")
    verb = "would go" if policy.is_dry_run else "goes"
    note = f"{target.ref} {verb} from {run.old} to {run.new}"
    if policy.is_dry_run:
        note += ", but this is a dry run"
    return done(policy.ref, "executed", [apply_dry_run(policy, run)], note)


def _given_breach(policy: Policy, command: Execute) -> Breach | None:
    value, threshold = command.metric_value, command.breach_threshold
    match policy.spec.policy_type:
        case "SimpleScaling" if value is None and threshold is None:
            return None
        case "SimpleScaling":
            problem = "is a simple policy, and takes no metric value or threshold"
        case "StepScaling" if command.honor_cooldown:
            problem = "is a step policy, and has no cooldown to honor"
        case "StepScaling" if value is not None and threshold is not None:
            return Breach(value, threshold)
        case "StepScaling":
            problem = "picks its step by a metric. Give --metric-value and --breach-threshold"
        case _:
            problem = "tracks a target, and runs by itself every second"
    raise Refused(f"{policy.ref} {problem}")


def _run(
    world: World, policy: Policy, breach: Breach | None, cause: Cause, now: Instant
) -> ScaleRequested | NoChange | NoStep:
    target = world.find(Workload, policy.namespace, policy.spec.target)
    assert target
    spec, size, limit = policy.spec, target.requested_size, world.settings.max_pods_per_group
    if spec.policy_type == "SimpleScaling":
        steps = simple_adjustment(spec, size, limit)
    elif breach is None:
        return NoStep(None)
    elif not (steps := step_adjustment(spec, size, limit, warm_up(target, now), *breach)):
        return NoStep(Number(breach.value), breach.threshold)
    if steps[-1].size == size.desired:
        return NoChange(steps)
    return ScaleRequested(
        policy=policy.ref,
        old=size.desired,
        new=steps[-1].size,
        steps=steps,
        cooldown=cooldown_of(policy, target),
        warmup=warmup_of(policy, target),
        resource=target.ref,
        cause=cause,
    )
