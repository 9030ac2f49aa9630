"""`autoscale.forecast`: a ForecastScaling policy in place of each of an autoscaler's metrics."""

from tidelog.shared.dialects.compose.translation import Fields, Translation
from tidelog.shared.manifests.diagnostics import Place


def add_forecasts(autoscaler: Fields, at: Place, into: Translation) -> None:
    target, metrics = autoscaler["scaleTargetRef"], autoscaler["metrics"]
    for metric in metrics:
        key, configuration = _configuration(metric)
        spec = {
            "target": {"kind": target["kind"], "name": target["name"]},
            "minReplicas": autoscaler["minReplicas"],
            "maxReplicas": autoscaler["maxReplicas"],
            "forecastConfiguration": configuration,
        }
        name = target["name"] if len(metrics) == 1 else f"{target['name']}-{key}"
        into.add("ScalingPolicy", name, at, spec=spec)


def _configuration(metric: Fields) -> tuple[str, Fields]:
    """The key of `autoscale` that the metric came from, and its forecast."""
    source = metric[metric["type"].lower()]
    capacity = source["target"].get("averageValue") or f"{source['target']['averageUtilization']}%"
    if metric["type"] == "Resource":
        return "cpu", {"metric": "cpu", "podCapacity": capacity}
    configuration = {"metric": source["metric"]["name"], "podCapacity": capacity}
    if metric["type"] == "Pods":
        return "requests", configuration
    return "redis", configuration | {"dimensions": source["metric"]["selector"]["matchLabels"]}
