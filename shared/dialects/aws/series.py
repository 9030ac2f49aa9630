"""The metric that an alarm or a policy watches."""

import shlex

from tidelog.shared.dialects.aws.groups import with_local_name
from tidelog.shared.dialects.templates.resource import Properties
from tidelog.shared.dialects.templates.stack import Fields
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.messages.samples import EC2_NAMESPACE
from tidelog.shared.model.alarms.alarm import percentile_of

_GROUP = "AutoScalingGroupName"
_BUILT_IN = (EC2_NAMESPACE, "CPUUtilization", [_GROUP])


def dimensions(given: Properties) -> list[Fields]:
    listed = []
    for dimension in given.each("Dimensions"):
        pair = dimension.fields("Name Value")
        if (given.resolve("Namespace").text, pair["name"].text) == (EC2_NAMESPACE, _GROUP):
            pair["value"] = with_local_name(pair["value"])
        listed.append(pair)
        dimension.report_unused()
    return listed


def one_series(given: Properties, *, needed: bool = False) -> Fields | None:
    """The series in `Metrics`, or None if it uses metric math.

    Without `needed`, no property is resolved, and only the result's truth is meaningful.
    """
    queries = given.each("Metrics")
    if len(queries) != 1 or not (stat := queries[0].within("MetricStat")).at.given:
        return None
    if not needed:
        return {"metrics": queries[0].at}
    metric, statistic = stat.within("Metric"), stat.resolve("Stat")
    is_percentile = percentile_of(statistic.text.lower()) is not None
    return {
        **metric.fields("MetricName Namespace"),
        "dimensions": dimensions(metric),
        **stat.fields("Period Unit"),
        "extendedStatistic" if is_percentile else "statistic": statistic,
    }


def warn_if_not_built_in(series: Fields) -> None:
    """Warn about an `AWS/...` metric that Tidelog does not measure, so the user must publish."""
    namespace: Place = series["namespace"]
    name: Place = series["metricName"]
    pairs = {each["name"].text: each["value"].text for each in series["dimensions"]}
    if namespace.text.startswith("AWS/") and (namespace.text, name.text, list(pairs)) != _BUILT_IN:
        command = publish_command(namespace.text, name.text, pairs)
        name.warn(f"has no data here unless you feed it: {command}")


def publish_command(namespace: str, name: str, pairs: dict[str, str]) -> str:
    """The command that publishes a sample of the series."""
    words = ["tidelog", "publish", name, "VALUE", "--metric-namespace", namespace]
    words += (word for key, value in pairs.items() for word in ("-d", f"{key}={value}"))
    command = shlex.join(words)
    return f"`{command}`" if command.isprintable() else repr(command)
