"""The alarms service's entry point: what handles each input, and which changes wake what."""

from collections.abc import Iterator

from tidelog.services.alarms import actions
from tidelog.services.alarms import composite as composites
from tidelog.services.alarms.evaluation import evaluate, next_state
from tidelog.services.alarms.no_data_reasons import explain
from tidelog.services.alarms.notifications import send_test
from tidelog.services.alarms.problems.rules import on_report
from tidelog.shared.model.alarms.alarm import Alarm, BaseAlarm, ByHand
from tidelog.shared.model.alarms.composite import Composite
from tidelog.shared.model.base import Instant, Resource, Uid
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import (
    AlarmReading,
    Execute,
    Input,
    Reconcile,
    SetAlarmState,
    WebhookReport,
)
from tidelog.shared.model.log.problem_report import ProblemReport
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, Rules, done, subject

MANUAL_STATE_SECONDS = 1
"""A manually set state lasts at least this long, so that its policies can act on it."""


def decide(world: World, given: Input, now: Instant) -> Decision:
    match given:
        case AlarmReading():
            return _evaluate_reading(world, given, now)
        case Reconcile():
            composite = world.get(Composite, given.uid)
            return Decision(composites.reconcile(world, composite, now) if composite else ())
        case SetAlarmState():
            return _set_state(world, given, now)
        case ProblemReport():
            return Decision(on_report(world, given, now))
        case Execute():
            return send_test(world, given, now)
        case WebhookReport():
            return Decision(actions.record_delivery(world, given))
    raise Refused(f"the alarms service does not take {type(given).__name__}")


def to_reconcile(world: World, resource: Resource) -> Iterator[Uid]:
    if isinstance(resource, Composite):
        yield resource.uid
    if isinstance(resource, BaseAlarm):
        yield from (composite.uid for composite in world.referrers(Composite, resource))


def _evaluate_reading(world: World, reading: AlarmReading, now: Instant) -> Decision:
    alarm = world.get(Alarm, reading.uid)
    if alarm is None or not _is_usable(reading, alarm, now):
        return Decision()
    evaluation = evaluate(
        alarm.spec,
        reading.datapoints,
        reading.time,
        reading.near_miss,
        lost=reading.lost,
        gap=reading.gap,
    )
    if evaluation.lost and next_state(evaluation, alarm.state) is None:
        return Decision(explain(alarm, evaluation))  # No action runs, nor is one repeated.
    state = next_state(evaluation, alarm.state) or alarm.state
    # A new alarm starts in INSUFFICIENT_DATA. That state's actions run on its first evaluation.
    has_initial_actions = alarm.evaluation is None and alarm.spec.actions(state)
    if state != alarm.state or has_initial_actions:
        return Decision(actions.change_state(world, alarm, state, evaluation, alarm.applied))
    repeats = [
        *actions.repeat_actions(world, alarm, evaluation),
        *composites.repeat_parent_actions(world, alarm, reading.time),
    ]
    return Decision(explain(alarm, evaluation), signals=repeats)


def _is_usable(reading: AlarmReading, alarm: Alarm, now: Instant) -> bool:
    return (
        reading.generation == alarm.generation
        and reading.is_fresh(alarm.spec.interval, now)
        and not _is_superseded(reading, alarm, now)
    )


def _is_superseded(reading: AlarmReading, alarm: Alarm, now: Instant) -> bool:
    """Whether the alarm's state comes from an evaluation at least as recent as the reading."""
    last = alarm.evaluation
    if last is None or alarm.changed_by is None or is_ahead(last.time, now):
        return False
    if alarm.changed_by <= alarm.applied:
        return False  # The spec has changed since, so the same period may be evaluated again.
    hold = MANUAL_STATE_SECONDS if isinstance(last, ByHand) else 0
    return reading.time <= last.time + hold


def _set_state(world: World, command: SetAlarmState, now: Instant) -> Decision:
    alarm, state = subject(world, BaseAlarm, command.resource), command.state
    if alarm.state == state:
        return done(alarm.ref, "unchanged", [], f"it is in {state} already, so no action runs")
    evidence = ByHand(now, command.reason, command.data)
    events = actions.change_state(world, alarm, state, evidence, command.who)
    until = "a member changes" if isinstance(alarm, Composite) else "it is next evaluated"
    return done(alarm.ref, "set", events, f"it is in {state} until {until}")


RULES = Rules(decide, to_reconcile)
