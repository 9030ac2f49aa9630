"""Heat's CloudWatch-style alarms: AWS::CloudWatch::Alarm and OS::Heat::CWLiteAlarm."""

import operator

from tidelog.shared.dialects.aws import alarms as aws_alarms
from tidelog.shared.dialects.aws import series as aws_series
from tidelog.shared.dialects.heat.meters import Meter, strip_tag_prefixes, with_series
from tidelog.shared.dialects.heat.resource import HeatResource
from tidelog.shared.dialects.templates.stack import Fields
from tidelog.shared.manifests.values import number, read

_BREACHES = {
    "GreaterThanThreshold": operator.gt,
    "GreaterThanOrEqualToThreshold": operator.ge,
    "LessThanThreshold": operator.lt,
    "LessThanOrEqualToThreshold": operator.le,
}


class CloudWatchAlarm(aws_alarms.Alarm, HeatResource):
    def spec(self) -> Fields:
        given = self.properties
        if "Metrics" in given:
            return super().spec()
        spec = self.common_fields() | given.fields(
            "Statistic ExtendedStatistic Period Unit ComparisonOperator Threshold "
            "EvaluationPeriods DatapointsToAlarm TreatMissingData"
        )
        if (unit := given.resolve("Units")).given:
            spec["unit"] = unit
        pairs = ((each["name"].text, each["value"].text) for each in aws_series.dimensions(given))
        meter = Meter(
            given.resolve("MetricName"),
            strip_tag_prefixes(pairs),
            given.resolve("Namespace").text or "default",
        )
        return with_series(self.template, meter, spec, spec["alarmActions"])


class LiteAlarm(CloudWatchAlarm):
    def spec(self) -> Fields:
        spec = super().spec()
        if (periods := self.properties.resolve("EvaluationPeriods")).text not in {"", "1"}:
            periods.warn("is ignored, as it is in Heat: such an alarm evaluates only one period")
        breaches = _BREACHES.get(spec["comparisonOperator"].text)
        # The sum and the count of no samples are 0.
        if breaches and spec["statistic"].text in {"Sum", "SampleCount"}:
            is_breach = breaches(0, read(spec["threshold"], number))
            spec["treatMissingData"] = "breaching" if is_breach else "notBreaching"
        return spec | {"evaluationPeriods": 1}
