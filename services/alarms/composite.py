"""CompositeAlarms. They have no timer, and are evaluated whenever a member is."""

from collections.abc import Iterator

from tidelog.services.alarms.actions import change_state, repeat_actions
from tidelog.shared.model.alarms.alarm import AlarmState, BaseAlarm, ByHand, RuleEvaluation
from tidelog.shared.model.alarms.composite import Composite
from tidelog.shared.model.alarms.composite_rule import holds, parse
from tidelog.shared.model.base import EventId, Instant
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.log.inputs import Repeat
from tidelog.shared.model.world import World


def reconcile(world: World, composite: Composite, now: Instant) -> list[AnyEvent]:
    state, evidence, cause = _evaluate(world, composite, now)
    if state == composite.state:
        return []
    return change_state(world, composite, state, evidence, cause)


def repeat_parent_actions(
    world: World, alarm: BaseAlarm, time: Instant
) -> Iterator[tuple[str, Repeat]]:
    """An alarm was evaluated and kept its state. Repeat the actions of composites that use it."""
    to_visit, seen = [alarm], set()
    while to_visit:
        for composite in world.referrers(Composite, to_visit.pop()):
            if composite.uid not in seen:
                seen.add(composite.uid)
                state, evidence, _ = _evaluate(world, composite, time)
                changed = composite.changed_at or time
                if state == composite.state and (changed < time or is_ahead(changed, time)):
                    to_visit.append(composite)
                    yield from repeat_actions(world, composite, evidence)


def _evaluate(
    world: World, composite: Composite, time: Instant
) -> tuple[AlarmState, RuleEvaluation | ByHand, EventId]:
    """The state that it should have, with the evidence and the event that is its cause."""
    spec, last = composite.spec, composite.evaluation
    members = {name: world.alarm(composite.namespace, name) for name in spec.members}
    changes = {name: m.changed_by for name, m in members.items() if m and m.changed_by}
    since = composite.changed_by or composite.applied
    # A state that was set manually lasts until the spec or a member changes.
    if isinstance(last, ByHand) and since > max([composite.applied, *changes.values()]):
        return composite.state, ByHand(time, last.reason), since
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
