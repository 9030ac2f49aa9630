"""Simple and step policies, which act when an alarm or a user calls on them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Annotated, NamedTuple

from msgspec import Meta
from msgspec.structs import replace

from tidelog.services.policy.adjustment import step_wish, warm_up, wish
from tidelog.services.policy.outcomes import Outcome, barred, is_news, shadowed, warmup_of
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
    CoolingDown,
    NoChange,
    NoStep,
    Outbid,
    Outdated,
    Steps,
    StillScaling,
)
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, done, subject

TOGETHER_SECONDS = 0.05
"""How long a call waits for others on the same target. Alarms are judged one after another."""
_PROMPT_SECONDS = 1


class Call(NamedTuple):
    policy: Policy
    trigger: Trigger
    cause: EventId
    """The firing, or for a repeat the alarm's change of state."""


class Breach(NamedTuple):
    """What a step policy picks its step by."""

    value: float
    threshold: float


def take_up_firings(world: World, uid: Uid, now: Instant) -> Decision:
    policy = world.get(Policy, uid)
    target = policy and world.find(Workload, policy.namespace, policy.spec.target)
    if not policy or not target or not policy.pending:
        return Decision()
    # Twice as long, so that repeats that are being gathered meanwhile take it along.
    fired = policy.pending[0].time
    if fired <= now < fired + 2 * TOGETHER_SECONDS:
        return Decision(wake_at=fired + 2 * TOGETHER_SECONDS)
    return _answer(world, target, (), now)


def take_up_repeats(world: World, given: Repeats, now: Instant) -> Decision:
    target = world.get(Workload, given.uid)
    return _answer(world, target, given.repeats, now) if target else Decision()


def _answer(world: World, target: Workload, repeats: Sequence[Repeat], now: Instant) -> Decision:
    """Of the calls that came together, the largest result wins. A fired one always gets a word."""
    calls = [*_fired(world, target), *_repeated(world, repeats, now)]
    outcomes = [_respond(world, target, call, now) for call in calls]
    requests = (outcome for outcome in outcomes if isinstance(outcome, ScaleRequested))
    bids: list[ScaleRequested | Held] = [*requests, *_at_their_limit(calls, outcomes)]
    best = max(bids, key=_size_asked, default=None)
    events: list[Outcome] = []
    for call, bid in zip(calls, outcomes, strict=True):
        outcome = bid
        if best and bid is not best and isinstance(bid, ScaleRequested):
            lost = Outbid(bid.steps, best.policy, _size_asked(best))
            outcome = _held(target, call, lost)
        crowded = isinstance(outcome, Held) and any(isinstance(each, Held) for each in events)
        if not call.trigger.repeat or (
            not crowded and is_news(world, outcome, call.policy, target, now)
        ):
            events.append(outcome)
    return Decision(events)


def _at_their_limit(calls: list[Call], outcomes: list[Outcome]) -> Iterator[Held]:
    """A policy whose result is the size as it is still outbids one that would scale in."""
    for call, outcome in zip(calls, outcomes, strict=True):
        if isinstance(outcome, Held) and isinstance(outcome.reason, NoChange):
            yield from () if call.policy.is_shadow else (outcome,)


def _size_asked(bid: ScaleRequested | Held) -> int:
    if isinstance(bid, ScaleRequested):
        return bid.new
    assert isinstance(bid.reason, NoChange)
    return bid.reason.steps[-1].size


def _fired(world: World, target: Workload) -> Iterator[Call]:
    for policy in world.users(Policy, target):
        yield from (Call(policy, firing.trigger, firing.event) for firing in policy.pending)


def _repeated(world: World, repeats: Sequence[Repeat], now: Instant) -> Iterator[Call]:
    for repeat in repeats:
        policy, alarm = world.get(Policy, repeat.policy), world.get(BaseAlarm, repeat.uid)
        if policy and alarm and not policy.pending:
            stands = (alarm.generation, alarm.changed_by) == (repeat.generation, repeat.since)
            used = repeat.time <= policy.acted_on and not is_ahead(policy.acted_on, now)
            if stands and not used and repeat.is_fresh(alarm.spec.interval, now):
                yield Call(policy, repeat.trigger, repeat.since)


def _respond(world: World, target: Workload, call: Call, now: Instant) -> Outcome:
    """Run a policy once, for an alarm, as if it were the only one."""
    policy, trigger = call.policy, call.trigger
    # Whether a cooldown or a warm-up is over must not hang on how quickly the call came.
    if 0 < now - trigger.evaluation.time < _PROMPT_SECONDS:
        now = trigger.evaluation.time
    alarm = world.get(BaseAlarm, trigger.alarm.uid)
    if alarm is None or (alarm.changed_by and alarm.changed_by > call.cause):
        return _held(target, call, Outdated())
    run = barred(policy, target) or _run(world, policy, _breach(policy, trigger), call.cause, now)
    if not isinstance(run, ScaleRequested):
        return _held(target, call, run)
    is_simple = policy.spec.policy_type == "SimpleScaling"
    if is_simple and (reason := cooling(world, target, run.steps, now)):
        return _held(target, call, reason)
    return shadowed(policy, replace(run, trigger=trigger))


def _held(target: Workload, call: Call, reason: AnyReason) -> Held:
    return Held(call.policy.ref, reason, call.trigger, resource=target.ref, cause=call.cause)


def _breach(policy: Policy, trigger: Trigger) -> Breach | None:
    values, threshold = _judged(trigger.evaluation)
    if not values:
        return None
    how = policy.spec.metric_aggregation_type
    value = max(values) if how == "Maximum" else min(values) if how == "Minimum" else fmean(values)
    return Breach(value, threshold)


_Finite = Annotated[float, Meta(gt=-1e300, lt=1e300)]


class _ReasonData(Value):
    recent_datapoints: tuple[_Finite, ...]
    threshold: _Finite


def _judged(evidence: Evidence) -> tuple[Sequence[float], float]:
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
    waiting = cooling(world, target, (), now) if command.honor_cooldown else None
    stopped = barred(policy, target, by_hand=True) or waiting
    run = stopped or _run(world, policy, breach, command.who, now)
    if isinstance(run, NoChange):
        return done(policy.ref, "executed", [], f"{target.ref} stays as it is: {run}")
    if not isinstance(run, ScaleRequested):
        raise Refused(f"{policy.ref} did not scale {target.ref}: {run}")
    verb = "would go" if policy.is_shadow else "goes"
    note = f"{target.ref} {verb} from {run.old} to {run.new}"
    note += ", but this is a dry run" if policy.is_shadow else ""
    return done(policy.ref, "executed", [shadowed(policy, run)], note)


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
    cooldown = 0.0
    if spec.policy_type == "SimpleScaling":
        steps = wish(spec, size, limit)
        cooldown = target.spec.default_cooldown if spec.cooldown is None else spec.cooldown
    elif breach is None:
        return NoStep(None)
    elif not (steps := step_wish(spec, size, limit, warm_up(target, now), *breach)):
        return NoStep(Number(breach.value), breach.threshold)
    if steps[-1].size == size.desired:
        return NoChange(steps)
    return ScaleRequested(
        policy=policy.ref,
        old=size.desired,
        new=steps[-1].size,
        steps=steps,
        cooldown=cooldown,
        warmup=warmup_of(policy, target),
        resource=target.ref,
        cause=cause,
    )


def cooling(world: World, target: Workload, steps: Steps, now: Instant) -> AnyReason | None:
    """One cooldown holds all of a target's simple policies, in both directions."""
    if ends := target.cools_until(now):
        return CoolingDown(ends, steps)
    replacing = any(pod.replaces and pod.launching for pod in world.pods_of(target))
    unfinished = any((change.finished or 0) > now for change in target.changes_until(now))
    is_scaling = target.requests or target.activity or unfinished or replacing
    return StillScaling(steps) if is_scaling else None
