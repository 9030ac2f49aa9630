"""Alarm and CompositeAlarm."""

from abc import abstractmethod
from typing import TypeVar

from tidelog.services.gateway.views.page import Page, field, listed, optional
from tidelog.services.gateway.views.view import Cells, Json, View
from tidelog.shared.model.alarms.alarm import SIGNS, Action, Alarm, AlarmSpec, BaseAlarm
from tidelog.shared.model.alarms.composite import Composite
from tidelog.shared.model.common.formatting import duration, in_full, timestamp

A = TypeVar("A", bound=BaseAlarm)


class BaseAlarmView(View[A]):
    has_state_history = True

    def status(self) -> Json:
        alarm = self.resource
        status: Json = {
            "state": alarm.state,
            "reason": alarm.reason,
            "since": timestamp(alarm.changed_at or alarm.created),
        }
        if alarm.deliveries:
            status["pendingWebhooks"] = len(alarm.deliveries)
        return status

    def page(self) -> Page:
        world, alarm = self.world, self.resource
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
            *self.condition_lines(),
            *optional(
                "Member Of", ", ".join(each.name for each in world.referrers(Composite, alarm))
            ),
            field("Actions Enabled", spec.actions_enabled),
            field("Alarm Actions", _actions(spec.alarm_actions)),
            field("OK Actions", _actions(spec.ok_actions)),
            field("Insufficient Data Actions", _actions(spec.insufficient_data_actions)),
            *(listed("Pending Webhooks", pending) if pending else ()),
        ]

    @abstractmethod
    def condition_lines(self) -> Page:
        """The part of the page that says when the alarm fires."""


class AlarmView(BaseAlarmView[Alarm]):
    def row(self) -> tuple[Cells, Cells]:
        alarm = self.resource
        cells: Cells = {"STATE": alarm.state, "CONDITION": _condition(alarm.spec)}
        return cells, {"METRIC": alarm.spec.series, "ACTIONS": _actions_cell(alarm)}

    def condition_lines(self) -> Page:
        spec = self.resource.spec
        if spec.evaluation_rule == "Aodh":
            missing_data = field("Evaluation Rule", "Aodh")
        else:
            missing_data = field("Treat Missing Data", spec.treat_missing_data)
        return [
            field("Metric", spec.series),
            *optional("Unit", spec.unit),
            field("Condition", _condition(spec)),
            missing_data,
            *optional("Samples Needed", spec.samples_needed),
        ]


class CompositeAlarmView(BaseAlarmView[Composite]):
    def row(self) -> tuple[Cells, Cells]:
        alarm = self.resource
        cells: Cells = {"STATE": alarm.state, "RULE": alarm.spec.alarm_rule}
        return cells, {"ACTIONS": _actions_cell(alarm)}

    def condition_lines(self) -> Page:
        alarm = self.resource
        members = {name: self.world.alarm(alarm.namespace, name) for name in alarm.spec.members}
        states = (f"{name} ({each.state if each else 'gone'})" for name, each in members.items())
        return [field("Rule", alarm.spec.alarm_rule), *listed("Members", states)]


def _condition(spec: AlarmSpec) -> str:
    needed, periods = spec.breaches_needed, spec.evaluation_periods
    return (
        f"{spec.any_statistic}({spec.metric_name}) {SIGNS[spec.comparison_operator]} "
        f"{in_full(spec.threshold)} "
        f"for {needed if needed == periods else f'{needed} of {periods}'} x {duration(spec.period)}"
    )


def _actions(actions: tuple[Action, ...]) -> str:
    return ", ".join(str(action.webhook or action.policy) for action in actions)


def _actions_cell(alarm: BaseAlarm) -> str:
    return ",".join(action.policy or "webhook" for action in alarm.spec.all_actions)
