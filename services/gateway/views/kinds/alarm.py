"""An alarm of either kind as a status, a row and a page."""

from collections.abc import Sequence

from tidelog.services.gateway.views.kinds.pod import Json
from tidelog.services.gateway.views.page import Page, field, listed, optional, table
from tidelog.services.replay.records import Note
from tidelog.shared.model.alarms.alarm import SIGNS, Action, Alarm, AlarmSpec, BaseAlarm
from tidelog.shared.model.alarms.composite import Composite
from tidelog.shared.model.common.formatting import duration, timestamp
from tidelog.shared.model.world import World


def status(alarm: BaseAlarm) -> Json:
    return {
        "state": alarm.state,
        "reason": alarm.reason,
        "since": timestamp(alarm.changed_at or alarm.created),
    } | ({"pendingWebhooks": len(alarm.deliveries)} if alarm.deliveries else {})


def cells(alarm: BaseAlarm) -> tuple[dict[str, object], dict[str, object]]:
    actions = ",".join(action.policy or "webhook" for action in alarm.spec.all_actions)
    if isinstance(alarm, Composite):
        return {"STATE": alarm.state, "RULE": alarm.spec.alarm_rule}, {"ACTIONS": actions}
    assert isinstance(alarm, Alarm)
    wide: dict[str, object] = {"METRIC": alarm.spec.series, "ACTIONS": actions}
    return {"STATE": alarm.state, "CONDITION": _condition(alarm.spec)}, wide


def page(world: World, alarm: BaseAlarm) -> Page:
    spec = alarm.spec
    pending = [
        f"{each.state} of {timestamp(each.fired.time)}, to {each.webhook}"
        for each in alarm.deliveries
    ]
    return [
        *optional("Description", spec.alarm_description),
        field("State", alarm.state),
        field("Reason", alarm.reason),
        *optional("Since", alarm.changed_at and timestamp(alarm.changed_at)),
        *_what_it_judges(world, alarm),
        *optional("Member Of", ", ".join(each.name for each in world.users(Composite, alarm))),
        field("Actions Enabled", spec.actions_enabled),
        field("Alarm Actions", _actions(spec.alarm_actions)),
        field("OK Actions", _actions(spec.ok_actions)),
        field("Insufficient Data Actions", _actions(spec.insufficient_data_actions)),
        *(listed("Pending Webhooks", pending) if pending else ()),
    ]


def history_lines(changes: Sequence[Note]) -> Page:
    rows = ((timestamp(note.time), note.message) for note in changes)
    return table("History", ("Time", "Change"), rows)


def _what_it_judges(world: World, alarm: BaseAlarm) -> Page:
    if isinstance(alarm, Composite):
        members = {name: world.alarm(alarm.namespace, name) for name in alarm.spec.members}
        states = (f"{name} ({each.state if each else 'gone'})" for name, each in members.items())
        return [field("Rule", alarm.spec.alarm_rule), *listed("Members", states)]
    assert isinstance(alarm, Alarm)
    spec = alarm.spec
    return [
        field("Metric", spec.series),
        *optional("Unit", spec.unit),
        field("Condition", _condition(spec)),
        field("Evaluation Rule", "Aodh")
        if spec.evaluation_rule == "Aodh"
        else field("Treat Missing Data", spec.treat_missing_data),
        *optional("Samples Needed", spec.samples_needed),
    ]


def _condition(spec: AlarmSpec) -> str:
    needed, periods = spec.breaches_needed, spec.evaluation_periods
    return (
        f"{spec.any_statistic}({spec.metric_name}) {SIGNS[spec.comparison_operator]} "
        f"{spec.threshold:g} for {needed if needed == periods else f'{needed} of {periods}'} "
        f"x {duration(spec.period)}"
    )


def _actions(actions: tuple[Action, ...]) -> str:
    return ", ".join(str(action.webhook or action.policy) for action in actions)
