"""Ceilometer, Aodh and Gnocchi alarms."""

from base64 import b64encode
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from math import ceil

from tidelog.shared.dialects.heat.meters import CPU_TIME, Meter, strip_tag_prefixes, with_series
from tidelog.shared.dialects.heat.queries import UnsupportedQuery, terms
from tidelog.shared.dialects.heat.resource import HeatResource
from tidelog.shared.dialects.templates.evaluation import Data, to_data
from tidelog.shared.dialects.templates.resource import Properties
from tidelog.shared.dialects.templates.stack import Fields
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.values import AlreadyReported, choice, integer, read
from tidelog.shared.model.compute.machine_image import as_dns_name, as_name

_ACTIONS = {
    "alarmActions": "alarm_actions",
    "okActions": "ok_actions",
    "insufficientDataActions": "insufficient_data_actions",
}
_COMPARISONS = {
    "lt": "LessThanThreshold",
    "le": "LessThanOrEqualToThreshold",
    "eq": "EqualToThreshold",
    "ne": "NotEqualToThreshold",
    "ge": "GreaterThanOrEqualToThreshold",
    "gt": "GreaterThanThreshold",
}
_STATISTICS = {
    "avg": "Average",
    "mean": "Average",
    "sum": "Sum",
    "min": "Minimum",
    "max": "Maximum",
    "count": "SampleCount",
}
_IGNORED = {
    "alarm_queues ok_queues insufficient_data_queues": "Tidelog has no Zaqar queues",
    "severity": "Tidelog's alarms have none",
    "exclude_outliers": "every sample counts",
}
_UNSUPPORTED_QUERY = "its query is more than tags that must be equal, so its actions never run"


class _Alarm(HeatResource):
    @cached_property
    def common(self) -> Fields:
        given, hooks = self.properties, count(1)
        if (hours := given["time_constraints"]).node.value:
            hours.error(
                "is not supported, so the alarm would act at all hours. "
                "Remove it, and move the group's bounds with a ScheduledAction"
            )
        fields: Fields = {
            "actionsEnabled": given.resolve("enabled"),
            "repeatActions": given.resolve("repeat_actions"),
            "alarmDescription": given.resolve_optional("description"),
        }
        for field, name in _ACTIONS.items():
            actions = (self._action(at, hooks) for at in given.references(name))
            fields[field] = [action for action in actions if action]
        return fields

    def _action(self, at: Place, hooks: Iterator[int]) -> Fields | None:
        evaluated = self.template.evaluate(at)
        url = evaluated.at.text.strip()
        if url.startswith("log:"):
            return None  # Every change of state is in the log.
        if evaluated.names("placeholder", "live") or not url.startswith(("http://", "https://")):
            return self.template.action(at)
        # A webhook's URL often contains a token, so it goes in a Secret.
        secret = as_dns_name(self.manifest_name, f"-webhook-{next(hooks)}")
        self.add("Secret", {}, secret, data={"url": b64encode(url.encode()).decode()})
        return {"webhook": {"url": "$(secret.url)", "secretName": secret}}

    def tags(self, given: Properties) -> dict[str, str]:
        """Raises UnsupportedQuery."""
        query: Data = [
            {"=": to_data(given.resolve("matching_metadata").node) or {}},
            {"=": {"resource_id": given.resolve("resource_id").text or None}},
            to_data(given.resolve("query").node),
        ]
        return strip_tag_prefixes(terms(query, self.stack.settings))

    def rule(self, given: Properties) -> Fields:
        """Translate a threshold rule, given in Ceilometer's or in Gnocchi's properties."""
        is_gnocchi = "meter_name" not in given and not isinstance(self, MeterAlarm)
        if is_gnocchi:
            meter, how = self._metric(given), given.resolve("aggregation_method")
            given.mark_used("resource_type")
        else:
            # The first version called a meter a counter.
            meter = given.resolve("counter_name" if "counter_name" in given else "meter_name")
            how = given.resolve("statistic")
        if how.text.startswith("rate:"):
            how = how.with_value(how.text.removeprefix("rate:"))
            meter = meter.with_value(CPU_TIME) if meter.text == "cpu" else meter
            if meter.text != CPU_TIME:
                how.warn("takes no rate here, so publish the change in each period")
        sign, periods = given.resolve("comparison_operator"), given.resolve("evaluation_periods")
        spec = {
            "threshold": given.resolve("threshold"),
            "evaluationPeriods": periods if periods.given else 1,
            "evaluationRule": "Aodh",
            "period": _period(given.resolve("granularity" if is_gnocchi else "period")),
            "comparisonOperator": _COMPARISONS[
                read(sign, choice(*_COMPARISONS)) if sign.given else "eq"
            ],
            **_statistic(how),
        }
        if not meter.given:
            meter.error("is required. Add it")
            raise AlreadyReported
        watched = Meter(meter, self.tags(given))
        return with_series(self.template, watched, spec, self.common["alarmActions"])

    def _metric(self, given: Properties) -> Place:
        """The metric's name. Several metrics must be published as one, under the alarm's name."""
        listed = self.template.items(given.resolve("metrics"))
        if len(listed) > 1:
            return given["metrics"].with_value(self.manifest_name)
        return listed[0] if listed else given.resolve("metric")


def _period(at: Place) -> int:
    seconds = read(at, integer(1)) if at.given else 60
    if seconds > 60 and seconds % 60:
        seconds = ceil(seconds / 60) * 60
        at.warn(f"is {seconds} here: a period of over a minute is whole minutes")
    return seconds


def _statistic(at: Place) -> Fields:
    word = "50pct" if at.text == "median" else at.text
    if word.endswith("pct"):
        return {"extendedStatistic": at.with_value(f"p{word.removesuffix('pct')}")}
    if word in {"last", "first"}:
        at.warn("is the average here: a period does not keep the order of its samples")
        return {"statistic": "Average"}
    known = choice(*_STATISTICS, unsupported=("std",))
    return {"statistic": _STATISTICS[read(at.with_value(word), known) if at.given else "avg"]}


class GnocchiAlarm(_Alarm):
    def skip_reason(self) -> str:
        given, settings = self.properties, self.stack.settings
        query, resource = (self.template.evaluate(given[key]) for key in ("query", "resource_id"))
        if names := query.names("placeholder") + resource.names("placeholder"):
            return f"it watches {names[0]!r}, which is skipped, so its actions never run"
        try:
            list(terms(to_data(query.at.node), settings))
        except UnsupportedQuery:
            return _UNSUPPORTED_QUERY
        if self.property_text("aggregation_method") == "std":
            return "Tidelog has no standard deviation, so its actions never run"
        return super().skip_reason()

    def translate(self) -> None:
        try:
            self.add("Alarm", self.common | self.rule(self.properties))
        except UnsupportedQuery:
            self.properties["matching_metadata"].error("must be a map from names to single values")
            raise AlreadyReported from None
        self.properties.report_unused(_IGNORED)


class MeterAlarm(GnocchiAlarm):
    pass


class CombinationAlarm(_Alarm):
    def skip_reason(self) -> str:
        names = self.template.evaluate(self.properties["alarm_ids"]).names("placeholder")
        return (
            f"{names[0]!r} is skipped, so its actions never run" if names else super().skip_reason()
        )

    def translate(self) -> None:
        given = self.properties
        ids, word = given.resolve("alarm_ids"), _joining(given.resolve("operator"))
        rule = word.join(f"ALARM({as_name(at.text)})" for at in self.template.items(ids))
        self.add("CompositeAlarm", self.common | {"alarmRule": ids.with_value(rule or None)})
        given.report_unused(_IGNORED)


def _joining(at: Place) -> str:
    return f" {read(at, choice('and', 'or')).upper()} " if at.given else " AND "


class CompositeAlarm(_Alarm):
    """Each threshold in it becomes an alarm of its own."""

    def translate(self) -> None:
        whole = self.properties.within("composite_rule")
        rule = self._joined(whole, "rules", _joining(whole.resolve("operator")), count(1))
        self.add("CompositeAlarm", self.common | {"alarmRule": whole.at.with_value(rule or None)})
        whole.report_unused()
        self.properties.report_unused(_IGNORED)

    def _joined(self, given: Properties, key: str, word: str, numbers: Iterator[int]) -> str:
        return word.join(self._term(part, numbers) for part in given.each(key))

    def _term(self, given: Properties, numbers: Iterator[int]) -> str:
        for key in ("and", "or"):
            if given.at[key].given:
                return f"({self._joined(given, key, f' {key.upper()} ', numbers)})"
        name = f"{self.manifest_name}-{next(numbers)}"
        try:
            self.add("Alarm", self.rule(given), name)
        except UnsupportedQuery:
            given["query"].error("is not supported. Filter only by tags that must be equal")
            raise AlreadyReported from None
        given.mark_used("type")
        given.report_unused(_IGNORED)
        return f"ALARM({name})"
