"""CloudWatch alarms, and the legacy AWS::AutoScaling::Trigger."""

import re
from math import ceil

from tidelog.shared.dialects.aws.scaling import GroupResource
from tidelog.shared.dialects.aws.series import dimensions, one_series, warn_if_not_built_in
from tidelog.shared.dialects.templates.evaluation import Data
from tidelog.shared.dialects.templates.resource import Resource, lower_camel
from tidelog.shared.dialects.templates.stack import Fields
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.values import integer, read
from tidelog.shared.model.common import arns

_IGNORED = {
    "Tags": "an alarm's tags are not kept",
    "ActionConfiguration": "Tidelog has no such setting",
}
_TRIMMED = re.compile(r"(?:tm|tc|ts|wm|pr)[0-9(]|iqm", re.IGNORECASE)
_MEMBER = re.compile(r'\b(ALARM|OK|INSUFFICIENT_DATA) ?\( ?("[^"]*"|[^()]*)')


class _BaseAlarm(Resource):
    name_property = "AlarmName"

    def own_attribute(self, name: str) -> Data:
        return arns.of_alarm(self.name) if name == "Arn" else None

    def common_fields(self) -> Fields:
        given = self.properties
        fields = given.fields("ActionsEnabled")
        fields["alarmDescription"] = given.resolve_optional("AlarmDescription")
        for name in ("AlarmActions", "OKActions", "InsufficientDataActions"):
            actions = map(self.template.action, given.references(name))
            fields[lower_camel(name)] = [action for action in actions if action]
        return fields


class Alarm(_BaseAlarm):
    def skip_reason(self) -> str:
        given = self.properties
        if "ThresholdMetricId" in given:
            return "Tidelog has no anomaly detection, so its actions never run"
        if "EvaluationCriteria" in given or (given.each("Metrics") and not one_series(given)):
            return (
                "Tidelog has no metric math, so its actions never run. "
                "Publish the result as a metric, and watch that"
            )
        queries = (each.within("MetricStat")["Stat"] for each in given.each("Metrics"))
        for at in (given["ExtendedStatistic"], *queries):
            if _TRIMMED.match(self.template.resolve_optional(at).text):
                return "Tidelog has no trimmed statistics, so its actions never run. Use p50"
        return ""

    def translate(self) -> None:
        self.add("Alarm", self.spec())
        self.properties.report_unused(_IGNORED)

    def spec(self) -> Fields:
        given = self.properties
        series = one_series(given, needed=True) or {
            **given.fields("MetricName Namespace Statistic ExtendedStatistic Period Unit"),
            "dimensions": dimensions(given),
        }
        warn_if_not_built_in(series)
        evaluation = given.fields(
            "ComparisonOperator Threshold EvaluationPeriods DatapointsToAlarm TreatMissingData "
            "EvaluateLowSampleCountPercentile EvaluationWindow EvaluationInterval "
            "WarmUpConfiguration"
        )
        return series | evaluation | self.common_fields()


class CompositeAlarm(_BaseAlarm):
    def skip_reason(self) -> str:
        evaluated = self.template.evaluate(self.properties["AlarmRule"])
        names = evaluated.names("placeholder")
        if skipped := names or [each.id for each in self._skipped_members(evaluated.at.text)]:
            return f"its rule has {skipped[0]}, which is skipped, so its actions never run"
        return ""

    def _skipped_members(self, rule: str) -> list[Resource]:
        """The skipped alarms that the rule refers to by literal name, with no Ref."""
        members = {_member(match) for match in _MEMBER.finditer(rule)}
        return [
            each
            for each in self.template.resources.values()
            if isinstance(each, Alarm)
            and each.why_skipped
            and arns.local_name(self.template.resolve_optional(each.properties["AlarmName"]).text)
            in members
        ]

    def translate(self) -> None:
        given = self.properties
        at = given.resolve("AlarmRule")
        rule = _MEMBER.sub(lambda match: f"{match[1]}({_member(match)}", " ".join(at.text.split()))
        if (suppressor := given.resolve("ActionsSuppressor")).text:
            suppressor.warn("becomes `AND NOT ALARM(...)` in the rule, so it changes the state too")
            rule = f"({rule}) AND NOT ALARM({_alarm_name(suppressor.text)})"
        self.add(
            "CompositeAlarm",
            {"alarmRule": at.with_value(rule) if at.text else at} | self.common_fields(),
        )
        periods = "ActionsSuppressorWaitPeriod ActionsSuppressorExtensionPeriod"
        given.report_unused(_IGNORED | {periods: "a suppressor acts at once, and ends at once"})


def _member(match: re.Match[str]) -> str:
    return _alarm_name(match[2].strip("\"' "))


def _alarm_name(name_or_arn: str) -> str:
    return arns.local_name(arns.alarm_in(name_or_arn) or name_or_arn)


class Trigger(GroupResource):
    """An upper and a lower threshold, each of which becomes an alarm and its policy."""

    def skip_reason(self) -> str:
        return self.group_skip_reason()

    def translate(self) -> None:
        given, target = self.properties, self.target()
        series = given.fields("MetricName Namespace Statistic Period Unit")
        series["dimensions"] = dimensions(given)
        warn_if_not_built_in(series)
        breach = given.resolve("BreachDuration")
        sides = [
            (side, given.resolve(f"{side}Threshold"), given.resolve(f"{side}BreachScaleIncrement"))
            for side in ("Upper", "Lower")
        ]
        periods = ceil(read(breach, integer()) / read(series["period"], integer(1)))
        for side, threshold, increment in sides:
            name = f"{self.manifest_name}-{side}"
            self.add("ScalingPolicy", {"target": target, **_adjustment(side, increment)}, name)
            alarm = {
                "comparisonOperator": f"{'Greater' if side == 'Upper' else 'Less'}ThanThreshold",
                "threshold": threshold,
                "evaluationPeriods": breach.with_value(str(max(periods, 1))),
                "alarmActions": [{"policy": name, "target": target}],
            }
            self.add("Alarm", series | alarm, name)
        given.report_unused()


def _adjustment(side: str, increment: Place) -> Fields:
    amount = increment.text or ("1" if side == "Upper" else "-1")
    return {
        "adjustmentType": "PercentChangeInCapacity" if "%" in amount else "ChangeInCapacity",
        "scalingAdjustment": increment.with_value(amount.removesuffix("%")),
    }
