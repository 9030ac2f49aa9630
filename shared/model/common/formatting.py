"""Formatting and parsing of timestamps, durations, ages and counts."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache

from tidelog.shared.model.base import Instant, Seconds

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = re.compile(r"(\d{1,12}(?:\.\d{1,9})?)(ms|s|m|h|d)", re.ASCII)


@lru_cache(maxsize=16)  # All the events of a commit have the same time.
def timestamp(time: Instant, precision: str = "seconds") -> str:
    """RFC 3339, in UTC."""
    return datetime.fromtimestamp(time, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def duration(length: Seconds) -> str:
    for unit, size in (("h", 3600), ("m", 60)):
        if length and length % size == 0:
            return f"{length / size:g}{unit}"
    return f"{length:g}s"


def parse_duration(word: str, *, allow_days: bool = False) -> Seconds | None:
    """The seconds in `500ms`, `90s` or `1h30m`, or None if it is not a duration.

    Manifests follow Kubernetes and Argo, which have no `1d`. The command line allows it.
    """
    if not 0 < len(word) < 80 or _DURATION_PART.sub("", word):
        return None
    if "d" in word and not allow_days:
        return None
    parts = _DURATION_PART.findall(word)
    return round(sum(float(amount) * _UNITS[unit] for amount, unit in parts), 9)


def in_full(number: float) -> str:
    """A number that a user gave, such as a threshold: 1073741824, and not 1.07374e+09."""
    return f"{number:.15g}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def first_few(names: Sequence[str], most: int = 5) -> str:
    """`a`, `a and b`, or `a, b, c, d and 7 more`."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def age(length: Seconds) -> str:
    """An age as in kubectl's AGE column, with coarser units for older things."""
    seconds = max(0, int(length))
    minutes, hours, days = seconds // 60, seconds // 3600, seconds // 86400
    for below, parts in (
        (120, ((seconds, "s"),)),
        (600, ((minutes, "m"), (seconds % 60, "s"))),
        (3 * 3600, ((minutes, "m"),)),
        (8 * 3600, ((hours, "h"), (minutes % 60, "m"))),
        (2 * 86400, ((hours, "h"),)),
        (8 * 86400, ((days, "d"), (hours % 24, "h"))),
    ):
        if seconds < below:
            return "".join(f"{number}{unit}" for number, unit in parts if number) or "0s"
    return f"{days}d"
