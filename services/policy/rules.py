from collections.abc import Iterable

from tidelog.services.policy import schedules
from tidelog.services.policy.arithmetic import wish
from tidelog.shared.model.alarms import Alarm
from tidelog.shared.model.answers import Refused
from tidelog.shared.model.base import Cause, Instant, Resource, Uid
from tidelog.shared.model.events.sizes import Held, ScaleRequested
from tidelog.shared.model.inputs import Execute, Input, Look, Repeat
from tidelog.shared.model.policies import (
    AnyReason,
    CoolingDown,
    Disabled,
    Managed,
    NoChange,
    Outdated,
    Policy,
    StillScaling,
    Suspended,
    Trigger,
)
from tidelog.shared.model.schedules import Schedule
from tidelog.shared.model.workloads import Group, Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules import Decision, Rules, done, subject

QUIET_SECONDS = 60
"""After one hold is recorded for a target, a repeat records no other for this long."""


def decide(world: World, given: Input, now: Instant) -> Decision:
    match given:
        case Look() if schedule := world.get(Schedule, given.uid):
            return schedules.look(world, schedule, now)
        case Look():
            return _take_up_firing(world, given.uid, now)
        case Repeat():
            return _take_up_repeat(world, given, now)
        case Execute():
            return _execute(world, given, now)
    raise Refused(f"the policy service does not take {type(given).__name__}")


def wakes(_world: World, resource: Resource) -> Iterable[Uid]:
    if isinstance(resource, Schedule):
        return (resource.uid,)
    return (resource.uid,) if isinstance(resource, Policy) and resource.pending else ()


def _take_up_firing(world: World, uid: Uid, now: Instant) -> Decision:
    """A fired action always gets an outcome."""
    policy = world.get(Policy, uid)
    target = policy and world.find(Workload, policy.namespace, policy.spec.target)
    if not policy or not target or not policy.pending:
        return Decision()
    cause, trigger = policy.pending[0].event, policy.pending[0].trigger
    alarm = world.get(Alarm, trigger.alarm.uid)
    if alarm is None or alarm.evaluation != trigger.evaluation:
        return Decision([Held(policy.ref, Outdated(), trigger, resource=target.ref, cause=cause)])
    return Decision([_respond(world, policy, target, trigger, cause, now)])


def _take_up_repeat(world: World, repeat: Repeat, now: Instant) -> Decision:
    policy, alarm = world.get(Policy, repeat.policy), world.get(Alarm, repeat.uid)
    target = policy and world.find(Workload, policy.namespace, policy.spec.target)
    if not policy or not alarm or not target:
        return Decision()
    stands = (alarm.generation, alarm.changed_by) == (repeat.generation, repeat.since)
    used = repeat.time <= policy.acted_on <= now
    if not stands or used or policy.pending or not repeat.is_fresh(alarm.spec.interval, now):
        return Decision()
    outcome = _respond(world, policy, target, repeat.trigger, repeat.since, now)
    if isinstance(outcome, Held) and not _is_news(world, outcome, policy, target, now):
        return Decision()
    return Decision([outcome])


def _is_news(world: World, hold: Held, policy: Policy, target: Workload, now: Instant) -> bool:
    return type(hold.reason).__name__ != policy.held_for and not any(
        sibling.held_at is not None and now - sibling.held_at < QUIET_SECONDS
        for sibling in world.users(Policy, target)
    )


def _respond(
    world: World, policy: Policy, target: Workload, trigger: Trigger, cause: Cause, now: Instant
) -> ScaleRequested | Held:
    """Run a simple policy once, for an alarm."""
    request = _request(world, policy, target, cause, trigger)
    reason = _barred(policy, target, request) or _idle(request) or _cooldown(world, target, now)
    return (
        Held(policy.ref, reason, trigger, resource=target.ref, cause=cause) if reason else request
    )


def _execute(world: World, command: Execute, now: Instant) -> Decision:
    policy = subject(world, Policy, command.resource)
    target = world.find(Workload, policy.namespace, policy.spec.target)
    if target is None:
        raise Refused(f"{policy.spec.target} no longer exists", gone=True)
    request = _request(world, policy, target, command.who, trigger=None)
    waiting = _cooldown(world, target, now) if command.honor_cooldown else None
    if reason := _barred(policy, target, request) or waiting:
        raise Refused(f"{policy.ref} did not scale {target.ref}: {reason}")
    if reason := _idle(request):
        return done(policy.ref, "executed", [], f"{target.ref} stays as it is: {reason}")
    note = f"{target.ref} goes from {request.old} to {request.new}"
    return done(policy.ref, "executed", [request], note)


def _request(
    world: World, policy: Policy, target: Workload, cause: Cause, trigger: Trigger | None
) -> ScaleRequested:
    size, cooldown = target.requested_size, policy.spec.cooldown
    steps = wish(policy.spec, size, world.settings.max_pods_per_group)
    return ScaleRequested(
        policy=policy.ref,
        old=size.desired,
        new=steps[-1].size,
        steps=steps,
        cooldown=target.spec.default_cooldown if cooldown is None else cooldown,
        trigger=trigger,
        resource=target.ref,
        cause=cause,
    )


def _barred(policy: Policy, target: Workload, request: ScaleRequested) -> AnyReason | None:
    if not policy.spec.enabled:
        return Disabled()
    if target.owner:
        return Managed(target.owner)
    suspended = target.spec.suspended if isinstance(target, Group) else ()
    if request.trigger and "AlarmNotification" in suspended:
        return Suspended("AlarmNotification")
    return None


def _idle(request: ScaleRequested) -> AnyReason | None:
    return NoChange(request.steps) if request.new == request.old else None


def _cooldown(world: World, target: Workload, now: Instant) -> AnyReason | None:
    """One cooldown holds all of a target's simple policies, in both directions."""
    if now < target.cooldown_ends:
        return CoolingDown(target.cooldown_ends)
    replacing = any(pod.replaces and pod.launching for pod in world.pods_of(target))
    return StillScaling() if target.requests or target.activity or replacing else None


RULES = Rules(decide, wakes)
