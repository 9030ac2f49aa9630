from collections.abc import Iterator

from tidelog.services.alarms import actions
from tidelog.services.alarms import composite as composing
from tidelog.services.alarms.evaluation import evaluate, judge
from tidelog.services.alarms.no_data_reasons import explain
from tidelog.shared.model.alarms.alarm import Alarm, BaseAlarm, ByHand
from tidelog.shared.model.alarms.composite import Composite
from tidelog.shared.model.base import Instant, Resource, Uid
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import AlarmReading, Input, Look, SetAlarmState, WebhookReport
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, Rules, done, subject

BY_HAND_SECONDS = 1
"""A state that was set by hand stands at least this long, so that its policies can act on it."""


def decide(world: World, given: Input, now: Instant) -> Decision:
    match given:
        case AlarmReading():
            return _take_reading(world, given, now)
        case Look():
            composite = world.get(Composite, given.uid)
            return Decision(composing.look(world, composite, now) if composite else ())
        case SetAlarmState():
            return _set_state(world, given, now)
        case WebhookReport():
            return Decision(actions.settle(world, given))
    raise Refused(f"the alarms service does not take {type(given).__name__}")


def wakes(world: World, resource: Resource) -> Iterator[Uid]:
    if isinstance(resource, Composite):
        yield resource.uid
    if isinstance(resource, BaseAlarm):
        yield from (composite.uid for composite in world.users(Composite, resource))


def _take_reading(world: World, reading: AlarmReading, now: Instant) -> Decision:
    alarm = world.get(Alarm, reading.uid)
    if alarm is None or not _counts(reading, alarm, now):
        return Decision()
    evaluation = evaluate(alarm.spec, reading.datapoints, reading.time, reading.near_miss)
    state = judge(evaluation, alarm.state) or alarm.state
    # A new alarm starts without data. If it has actions for that, they follow a first evaluation.
    owes_actions = alarm.evaluation is None and alarm.spec.actions(state)
    if state != alarm.state or owes_actions:
        return Decision(actions.enter(world, alarm, state, evaluation, alarm.applied))
    repeats = [
        *actions.repeats(world, alarm, evaluation),
        *composing.repeats_above(world, alarm, reading.time),
    ]
    return Decision(explain(alarm, evaluation), signals=repeats)


def _counts(reading: AlarmReading, alarm: Alarm, now: Instant) -> bool:
    last = alarm.evaluation
    # After a change of spec, the period that was last judged may be judged again.
    superseded = (
        last is not None
        and alarm.changed_by is not None
        and alarm.changed_by > alarm.applied
        and not is_ahead(last.time, now)
        and reading.time <= last.time + BY_HAND_SECONDS * isinstance(last, ByHand)
    )
    return (
        reading.generation == alarm.generation
        and reading.is_fresh(alarm.spec.interval, now)
        and not superseded
    )


def _set_state(world: World, command: SetAlarmState, now: Instant) -> Decision:
    alarm, state = subject(world, BaseAlarm, command.resource), command.state
    if alarm.state == state:
        return done(alarm.ref, "unchanged", [], f"it is in {state} already, so no action runs")
    evidence = ByHand(now, command.reason, command.data)
    events = actions.enter(world, alarm, state, evidence, command.who)
    until = "a member changes" if isinstance(alarm, Composite) else "it is next evaluated"
    return done(alarm.ref, "set", events, f"it is in {state} until {until}")


RULES = Rules(decide, wakes)
