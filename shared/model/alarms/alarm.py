"""An alarm watches one series, and fires actions as its state changes."""

import re
from collections.abc import Iterator
from fractions import Fraction
from math import ceil
from typing import Literal

from tidelog.shared.model.alarms.webhook import Webhook, WebhookPayload
from tidelog.shared.model.base import EventId, Instant, Number, Resource, Spec, Stamp, Target, Value
from tidelog.shared.model.common.formatting import in_full, timestamp
from tidelog.shared.model.common.gaps import Gap
from tidelog.shared.model.common.series import NearMiss, SeriesName

AlarmState = Literal["OK", "ALARM", "INSUFFICIENT_DATA"]
Statistic = Literal["Average", "Sum", "Minimum", "Maximum", "SampleCount"]
Comparison = Literal[
    "GreaterThanThreshold",
    "GreaterThanOrEqualToThreshold",
    "LessThanThreshold",
    "LessThanOrEqualToThreshold",
    "EqualToThreshold",
    "NotEqualToThreshold",
]
EvaluationRule = Literal["CloudWatch", "Aodh"]
SIGNS: dict[Comparison, str] = {
    "GreaterThanThreshold": ">",
    "GreaterThanOrEqualToThreshold": ">=",
    "LessThanThreshold": "<",
    "LessThanOrEqualToThreshold": "<=",
    "EqualToThreshold": "==",
    "NotEqualToThreshold": "!=",
}
SLOWEST_INTERVAL = 60
_PERCENTILE = re.compile(r"p(100(?:\.0{1,10})?|[0-9]{1,2}(?:\.[0-9]{1,10})?)")


def percentile_of(statistic: str) -> Fraction | None:
    """999/1000 for `p99.9`, and None for what is no percentile. Floats would miscount ranks."""
    match = _PERCENTILE.fullmatch(statistic)
    return Fraction(match[1]) / 100 if match else None


class Action(Value):
    """An alarm action: it runs a policy, or calls a webhook."""

    policy: str = ""
    target: Target | None = None
    """Needed only where policies of several targets share the name."""
    webhook: Webhook | None = None

    def means(self, policy: str, target: Target) -> bool:
        return self.policy == policy and self.target in {None, target}


class BaseAlarmSpec(Spec, kw_only=True):
    actions_enabled: bool = True
    alarm_actions: tuple[Action, ...] = ()
    ok_actions: tuple[Action, ...] = ()
    insufficient_data_actions: tuple[Action, ...] = ()
    alarm_description: str = ""
    repeat_actions: bool = True
    """Whether a state's policies are called again at each evaluation, for as long as it lasts."""

    @property
    def interval(self) -> int:
        """Seconds between evaluations."""
        raise NotImplementedError

    @property
    def all_actions(self) -> tuple[Action, ...]:
        return (*self.alarm_actions, *self.ok_actions, *self.insufficient_data_actions)

    def actions(self, state: AlarmState) -> tuple[Action, ...]:
        if not self.actions_enabled:
            return ()
        return {
            "ALARM": self.alarm_actions,
            "OK": self.ok_actions,
            "INSUFFICIENT_DATA": self.insufficient_data_actions,
        }[state]

    def fields_of_actions(self) -> Iterator[tuple[str, Action]]:
        """Each action, with its place in a manifest."""
        for field, actions in (
            ("alarmActions", self.alarm_actions),
            ("okActions", self.ok_actions),
            ("insufficientDataActions", self.insufficient_data_actions),
        ):
            yield from ((f"spec.{field}[{n}]", action) for n, action in enumerate(actions))


class AlarmSpec(BaseAlarmSpec):
    metric_name: str
    period: int
    evaluation_periods: int
    comparison_operator: Comparison
    threshold: float
    statistic: Statistic | None = None
    extended_statistic: str | None = None
    """A percentile, such as `p99.9`, in place of `statistic`."""
    evaluate_low_sample_count_percentile: Literal["evaluate", "ignore"] = "evaluate"
    namespace: str = "default"
    """The metric's namespace, not the alarm's."""
    dimensions: dict[str, str] = {}
    unit: str | None = None
    datapoints_to_alarm: int | None = None
    treat_missing_data: Literal["missing", "ignore", "breaching", "notBreaching"] = "missing"
    evaluation_rule: EvaluationRule = "CloudWatch"

    @property
    def series(self) -> SeriesName:
        return SeriesName(self.namespace, self.metric_name, self.dimensions, self.unit)

    @property
    def any_statistic(self) -> str:
        return self.extended_statistic or self.statistic or "Average"

    @property
    def samples_needed(self) -> int:
        """The fewest samples for a period to be evaluated: ten beyond the percentile."""
        share = percentile_of(self.any_statistic)
        if self.evaluate_low_sample_count_percentile == "evaluate" or not share or share == 1:
            return 0
        return ceil(10 / min(share, 1 - share))

    @property
    def interval(self) -> int:
        """A period of over a minute is a sliding window, evaluated every minute."""
        return min(self.period, SLOWEST_INTERVAL)

    @property
    def range_periods(self) -> int:
        """How many periods a reading holds. The spare ones stand in for any that are missing."""
        return self.evaluation_periods + (1 if self.evaluation_rule == "Aodh" else 2)

    @property
    def breaches_needed(self) -> int:
        return self.datapoints_to_alarm or self.evaluation_periods


class Datapoint(Value):
    """The statistic of one period that had samples."""

    start: Instant
    value: Number
    samples: int


class _Evidence(Value, tag=True, tag_field="type"):
    """Why an alarm is in its state."""

    time: Instant


class Evaluation(_Evidence):
    """The datapoints that a metric alarm evaluated, and the rule that it applied."""

    metric: str
    statistic: str
    period: int
    comparison: Comparison
    threshold: float
    periods: int
    needed: int
    datapoints: tuple[Datapoint, ...]
    breaching: int
    missing_treated_as: str = "missing"
    near_miss: NearMiss | None = None
    too_few_samples: bool = False
    """Whether the newest period had too few samples for its percentile."""
    rule: EvaluationRule = "CloudWatch"
    lost: int = 0
    """How many of its periods lost samples. They have no datapoint, and are not missing data."""
    gap: Gap | None = None

    def __str__(self) -> str:
        series = f"{self.statistic} of {self.metric}"
        if self.lost and not self.datapoints:
            return f"{series} is not judged: {self.gap}"
        if self.too_few_samples:
            return f"{series} had too few samples to be judged"
        if self.datapoints:
            values = ", ".join(f"{point.value:.6g}" for point in self.datapoints)
            words = (
                f"{series} was {values}; {self.breaching} of {self.periods} "
                f"{SIGNS[self.comparison]} {in_full(self.threshold)}, {self.needed} needed"
            )
        else:
            words = f"{series} had no data"
        if self.lost:
            return f"{words} ({self.lost} not judged: {self.gap})"
        if note := self._aodh_note() if self.rule == "Aodh" else self._missing_data_note():
            words += f" ({note})"
        return f"{words}; {self.near_miss}" if self.near_miss else words

    def _aodh_note(self) -> str:
        if self.datapoints and (missing := self.periods - len(self.datapoints)):
            return f"{missing} missing, and Aodh's rule needs them all"
        if 0 < self.breaching < self.periods:
            return (
                "mixed, so Aodh's rule keeps the state; from INSUFFICIENT_DATA, the newest decides"
            )
        return ""

    def _missing_data_note(self) -> str:
        """Which of CloudWatch's rules for missing data applied, if any."""
        points, treatment = self.datapoints, self.missing_treated_as
        missing = self.periods - len(points)
        if not missing:
            older = sum(point.start < self.time - self.periods * self.period for point in points)
            return f"{older} missing, filled from older periods" if older else ""
        if treatment in {"breaching", "notBreaching"}:
            return f"{missing} missing, treated as {treatment}"
        if not points:
            return "ignored, so the state stays" if treatment == "ignore" else ""
        if self.breaching >= self.needed or self.breaching < len(points):
            return f"{missing} missing, not counted"
        if treatment == "ignore":
            return f"{missing} missing and ignored, so the state stays"
        return (
            f"{missing} missing; all the others breach, so it goes to ALARM "
            f"once the oldest is {self.needed} periods old"
        )


class RuleEvaluation(_Evidence):
    rule: str
    holds: bool
    members: dict[str, AlarmState | None]
    """The states that decide it. None is for an alarm that is gone."""

    def __str__(self) -> str:
        states = (
            f"{name} is in {state}" if state else f"{name} is gone"
            for name, state in self.members.items()
        )
        why = f", as {' and '.join(states)}" if self.members else ""
        return f"{self.rule} is {str(self.holds).lower()}{why}"


class ByHand(_Evidence):
    reason: str = ""
    data: str = ""
    """CloudWatch's StateReasonData: JSON, which may hold datapoints for a step policy."""

    def __str__(self) -> str:
        return f"it was set by hand ({self.reason})" if self.reason else "it was set by hand"


Evidence = Evaluation | RuleEvaluation | ByHand


class Delivery(Value):
    """A fired webhook that has no outcome event yet."""

    fired: Stamp
    webhook: Webhook
    previous: AlarmState
    state: AlarmState
    evidence: Evidence

    def payload(self, alarm: "BaseAlarm") -> WebhookPayload:
        return WebhookPayload(
            alarm=alarm.name,
            namespace=alarm.namespace,
            description=alarm.spec.alarm_description,
            state=self.state,
            previous=self.previous,
            reason=str(self.evidence),
            time=timestamp(self.fired.time),
            key=f"{alarm.uid}-{self.fired.id.position}-{self.fired.id.index}",
        )


class BaseAlarm(Resource, kw_only=True):
    """A metric alarm or a composite one."""

    spec: BaseAlarmSpec
    state: AlarmState = "INSUFFICIENT_DATA"
    evaluation: Evidence | None = None
    """The evaluation that caused this state, or a later one that explains it better."""
    changed_by: EventId | None = None
    changed_at: Instant | None = None
    deliveries: tuple[Delivery, ...] = ()

    @property
    def reason(self) -> str:
        """A new alarm has no evaluation until it has had data, or a reason for having none."""
        return str(self.evaluation or "it has had no data yet")

    def uses(self) -> tuple[Target, ...]:
        names = (action.policy for action in self.spec.all_actions if action.policy)
        return tuple(Target("ScalingPolicy", name) for name in names)


class Alarm(BaseAlarm, kw_only=True):
    spec: AlarmSpec
