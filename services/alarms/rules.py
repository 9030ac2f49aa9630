from tidelog.services.alarms.explaining import explain
from tidelog.services.alarms.judging import evaluate, judge
from tidelog.shared.config import POLICY
from tidelog.shared.model.alarms import Alarm, AlarmState, Evaluation
from tidelog.shared.model.answers import Refused
from tidelog.shared.model.base import THIS_COMMIT, EventId, Instant
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.alarms import ActionFailed, ActionFired, AlarmChanged
from tidelog.shared.model.inputs import AlarmReading, Input, Repeat
from tidelog.shared.model.policies import Trigger
from tidelog.shared.model.world import World
from tidelog.shared.rules import Decision, Rules


def decide(world: World, reading: Input, now: Instant) -> Decision:
    if not isinstance(reading, AlarmReading):
        raise Refused(f"the alarms service does not take {type(reading).__name__}")
    alarm = world.get(Alarm, reading.uid)
    if alarm is None or not _counts(reading, alarm, now):
        return Decision()
    evaluation = evaluate(alarm.spec, reading.datapoints, reading.time, reading.near_miss)
    state = judge(evaluation) or alarm.state
    # A new alarm starts without data. If it has actions for that, they follow a first evaluation.
    owes_actions = alarm.evaluation is None and alarm.spec.actions(state)
    if state != alarm.state or owes_actions:
        return Decision(_enter(world, alarm, state, evaluation))
    repeats = _repeats(world, alarm, evaluation)
    return Decision(explain(alarm, evaluation), signals=[(POLICY, repeat) for repeat in repeats])


def _counts(reading: AlarmReading, alarm: Alarm, now: Instant) -> bool:
    # After a change of spec, the period that was last judged may be judged again.
    superseded = (
        alarm.evaluation is not None
        and alarm.changed_by is not None
        and alarm.changed_by > alarm.applied
        and reading.time <= alarm.evaluation.time <= now
    )
    return (
        reading.generation == alarm.generation
        and reading.is_fresh(alarm.spec.interval, now)
        and not superseded
    )


def _enter(world: World, alarm: Alarm, state: AlarmState, evaluation: Evaluation) -> list[AnyEvent]:
    events: list[AnyEvent] = [
        AlarmChanged(alarm.state, state, evaluation, resource=alarm.ref, cause=alarm.applied)
    ]
    change = EventId(THIS_COMMIT, 0)
    for action in dict.fromkeys(alarm.spec.actions(state)):
        policies = world.policies_for(alarm, action)
        events.append(
            ActionFired(policies[0].ref, resource=alarm.ref, cause=change)
            if len(policies) == 1
            else ActionFailed(action.policy, len(policies), resource=alarm.ref, cause=change)
        )
    return events


def _repeats(world: World, alarm: Alarm, evaluation: Evaluation) -> list[Repeat]:
    """While a state lasts, its actions repeat. A repeat is stored only if it causes a commit."""
    if alarm.changed_by is None:
        return []
    trigger = Trigger(alarm.ref, alarm.state, evaluation, repeat=True)
    return [
        Repeat(
            policies[0].uid,
            trigger,
            since=alarm.changed_by,
            uid=alarm.uid,
            generation=alarm.generation,
            time=evaluation.time,
        )
        for action in alarm.spec.actions(alarm.state)
        if len(policies := world.policies_for(alarm, action)) == 1
    ]


RULES = Rules(decide)
