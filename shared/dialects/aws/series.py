"""The metric that an alarm or a policy watches."""

import shlex

from tidelog.shared.dialects.aws.groups import named
from tidelog.shared.dialects.resource import Properties
from tidelog.shared.dialects.stack import Fields
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.messages.samples import EC2_NAMESPACE
from tidelog.shared.model.alarms.alarm import percentile_of

_GROUP = "AutoScalingGroupName"
_BUILT_IN = (EC2_NAMESPACE, "CPUUtilization", [_GROUP])


def dimensions(given: Properties) -> list[Fields]:
    listed = []
    for dimension in given.each("Dimensions"):
        pair = dimension.fields("Name Value")
        if (given.need("Namespace").text, pair["name"].text) == (EC2_NAMESPACE, _GROUP):
            pair["value"] = named(pair["value"])
        listed.append(pair)
        dimension.finish()
    return listed


def one_series(given: Properties, *, needed: bool = False) -> Fields | None:
    """What `Metrics` comes to, if it is one plain series. Unless `needed`, only whether it is."""
    queries = given.each("Metrics")
    if len(queries) != 1 or not (stat := queries[0].within("MetricStat")).at.given:
        return None
    if not needed:
        return {"metrics": queries[0].at}
    metric, statistic = stat.within("Metric"), stat.need("Stat")
    is_percentile = percentile_of(statistic.text.lower()) is not None
    return {
        **metric.fields("MetricName Namespace"),
        "dimensions": dimensions(metric),
        **stat.fields("Period Unit"),
        "extendedStatistic" if is_percentile else "statistic": statistic,
    }


def warn_if_unfed(series: Fields) -> None:
    """AWS publishes the metrics of its own namespaces. Here somebody else has to."""
    namespace: Place = series["namespace"]
    name: Place = series["metricName"]
    pairs = {each["name"].text: each["value"].text for each in series["dimensions"]}
    if namespace.text.startswith("AWS/") and (namespace.text, name.text, list(pairs)) != _BUILT_IN:
        name.warn(
            f"has no data here unless you feed it: {publish(namespace.text, name.text, pairs)}"
        )


def publish(namespace: str, name: str, pairs: dict[str, str]) -> str:
    """The command that feeds a series."""
    words = ["tidelog", "publish", name, "VALUE", "--metric-namespace", namespace]
    words += (word for key, value in pairs.items() for word in ("-d", f"{key}={value}"))
    command = shlex.join(words)
    return f"`{command}`" if command.isprintable() else repr(command)
