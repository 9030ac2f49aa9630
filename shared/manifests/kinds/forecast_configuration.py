"""A ScalingPolicy's `forecastConfiguration`."""

import re

from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.kinds.alarm import dimensions, metric_text
from tidelog.shared.manifests.kinds.scheduled_action import time_zone
from tidelog.shared.manifests.values import Reader, duration, text
from tidelog.shared.model.common.quantity import parse_quantity
from tidelog.shared.model.scaling.forecast import LONGEST_START_DELAY, ForecastConfiguration

_PERCENTAGE = re.compile(r"(\d{1,6}(?:\.\d{1,6})?)%", re.ASCII)
_BUILT_IN = ("cpu", "requests_per_second", "concurrency")
_NOT_SHARED = ("memory", "memory_utilization", "latency", "error_rate")


def _percentage(at: Place) -> float | None:
    match = _PERCENTAGE.fullmatch(text(at))
    return float(match[1]) if match else None


def _metric(at: Place) -> str:
    if (name := metric_text(at)) in _NOT_SHARED:
        raise ValueError(
            f"{name} is not a total that pods share. "
            f"Write {', '.join(_BUILT_IN)}, or a total of your own"
        )
    return name


def _pod_capacity(at: Place) -> str:
    percentage = _percentage(at)
    if (parse_quantity(at.text) if percentage is None else percentage) <= 0:
        raise ValueError("must be above 0, as the metric is divided by it")
    return at.text


def _short_at_most(at: Place) -> str:
    if not 0.01 <= (_percentage(at) or 0) <= 50:
        raise ValueError(f"{quote(at.text)} is not allowed. Write a percentage from 0.01% to 50%")
    return at.text


def _start_delay(at: Place) -> float:
    if duration(at) > LONGEST_START_DELAY:
        raise ValueError("is further ahead than load is forecast. Write at most 1h")
    return duration(at)


def check(forecast: ForecastConfiguration, at: Place) -> None:
    if forecast.pod_capacity.endswith("%") and forecast.metric != "cpu":
        at["podCapacity"].error(
            f"is a percentage, which is only for cpu. Write how much {forecast.metric} a pod bears"
        )
    if forecast.dimensions and forecast.metric in _BUILT_IN:
        at["dimensions"].error(
            f"is not for {forecast.metric}, which is the target's own. Remove it"
        )


FIELDS: dict[str, Reader[object]] = {
    "metric": _metric,
    "podCapacity": _pod_capacity,
    "shortAtMost": _short_at_most,
    "startDelay": _start_delay,
    "dimensions": dimensions,
    "timeZone": time_zone,
}
