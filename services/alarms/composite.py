"""Composite alarms. They have no timer: their members' changes and readings drive them."""

from collections.abc import Iterator

from tidelog.services.alarms.actions import enter, repeats
from tidelog.shared.model.alarms.alarm import AlarmState, BaseAlarm, ByHand, RuleEvaluation
from tidelog.shared.model.alarms.composite import Composite
from tidelog.shared.model.alarms.composite_rule import holds, parse
from tidelog.shared.model.base import EventId, Instant
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.log.inputs import Repeat
from tidelog.shared.model.world import World


def look(world: World, composite: Composite, now: Instant) -> list[AnyEvent]:
    state, evidence, cause = _judge(world, composite, now)
    return [] if state == composite.state else enter(world, composite, state, evidence, cause)


def repeats_above(world: World, alarm: BaseAlarm, time: Instant) -> Iterator[tuple[str, Repeat]]:
    """A member's state has just been confirmed, and with it those that rest on it."""
    below, seen = [alarm], set()
    while below:
        for composite in world.users(Composite, below.pop()):
            if composite.uid not in seen:
                seen.add(composite.uid)
                state, evidence, _ = _judge(world, composite, time)
                changed = composite.changed_at or time
                if state == composite.state and (changed < time or is_ahead(changed, time)):
                    below.append(composite)
                    yield from repeats(world, composite, evidence)


def _judge(
    world: World, composite: Composite, time: Instant
) -> tuple[AlarmState, RuleEvaluation | ByHand, EventId]:
    """The state that it should have, with the evidence and the event that is its cause."""
    spec, forced = composite.spec, composite.evaluation
    members = {name: world.alarm(composite.namespace, name) for name in spec.members}
    changes = {name: m.changed_by for name, m in members.items() if m and m.changed_by}
    since = composite.changed_by or composite.applied
    if isinstance(forced, ByHand) and since > max([composite.applied, *changes.values()]):
        return composite.state, ByHand(time, forced.reason), since
    states = {name: m.state if m else "INSUFFICIENT_DATA" for name, m in members.items()}
    value, deciding = holds(parse(spec.alarm_rule), states)
    evidence = RuleEvaluation(
        time,
        spec.alarm_rule,
        value,
        {name: m.state if m else None for name, m in members.items() if name in deciding},
    )
    cause = max((changes[name] for name in deciding & changes.keys()), default=composite.applied)
    return "ALARM" if value else "OK", evidence, cause
