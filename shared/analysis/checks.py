"""Validates an analysis metric, once its arguments are substituted, and converts it to a Check."""

import re

from tidelog.shared.model.analysis.measurements import Check
from tidelog.shared.model.analysis.run import Metric
from tidelog.shared.model.common.formatting import parse_duration

MIN_INTERVAL = 1
"""In seconds. Each measurement is written to the log, so their rate is limited."""


def to_check(metric: Metric) -> Check:
    """Raises ValueError if the count, interval and limits are invalid or contradict each other."""
    interval = _seconds("interval", metric.interval)
    count = _whole_number("count", metric.count, 0)
    failures = _whole_number("failureLimit", metric.failure_limit, 0, minimum=-1)
    consecutive_successes = _whole_number(
        "consecutiveSuccessLimit", metric.consecutive_success_limit, 0
    )
    inconclusive = _whole_number("inconclusiveLimit", metric.inconclusive_limit, 0)
    if metric.interval and interval < MIN_INTERVAL:
        raise ValueError(f"the interval is {metric.interval}. Write {MIN_INTERVAL}s or more")
    if count > 1 and not interval:
        raise ValueError(f"a count of {count} needs an interval. Add one")
    if failures < 0 and not consecutive_successes:
        raise ValueError("with a failureLimit of -1 it cannot fail. Add a consecutiveSuccessLimit")
    total = count or (None if interval else 1)
    if total and consecutive_successes > total:
        raise ValueError(f"the count of {total} is below the consecutiveSuccessLimit. Raise it")
    return Check(
        metric.name,
        metric.provider,
        metric.success_condition,
        metric.failure_condition,
        initial_delay=_seconds("initialDelay", metric.initial_delay),
        interval=interval,
        count=total,
        failure_limit=None if failures < 0 else failures,
        inconclusive_limit=inconclusive,
        consecutive_error_limit=_whole_number(
            "consecutiveErrorLimit", metric.consecutive_error_limit, 4
        ),
        consecutive_success_limit=consecutive_successes or None,
    )


def numbers_of(metric: Metric) -> tuple[int | str | None, ...]:
    return (
        metric.initial_delay,
        metric.interval,
        metric.count,
        metric.failure_limit,
        metric.inconclusive_limit,
        metric.consecutive_error_limit,
        metric.consecutive_success_limit,
    )


def _seconds(field: str, text: str) -> float:
    seconds = parse_duration(f"{text}s" if text[-1:].isdigit() else text or "0s")
    if seconds is None:
        raise ValueError(f"{field} is {text[:40]!r}. Write a duration, such as 30s or 5m")
    return seconds


def _whole_number(field: str, given: int | str | None, default: int, minimum: int = 0) -> int:
    if given is None:
        return default
    if not re.fullmatch(r"-?[0-9]{1,9}", str(given)) or int(given) < minimum:
        raise ValueError(f"{field} is {str(given)[:40]!r}. Write a whole number, {minimum} or more")
    return int(given)
