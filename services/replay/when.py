"""Parses a point in history, as `--at` and `--since` take: a log position, an age or a time."""

import re
from datetime import datetime

from tidelog.shared.model.common.formatting import parse_duration

When = int | float
"""A log position, or seconds since the epoch."""

_YEAR_9999 = 253_370_764_800.0


def parse_duration_option(text: str) -> float:
    """The seconds in an option such as `--timeout`, where a bare number means seconds."""
    seconds = parse_duration(f"{text}s" if text.isdecimal() else text, allow_days=True)
    if seconds is None:
        raise ValueError(f"{text!r} is not a length of time, such as 30s, 10m or 1h30m")
    return seconds


def parse_when(text: str, now: float) -> When:
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    if text == "now":
        return now
    age = parse_duration(text, allow_days=True)
    try:
        time = _parse_time(text) if age is None else now - age
    except ValueError:
        raise ValueError(
            f"{text!r} is not a log position (1234), an age (10m) or an RFC 3339 time "
            "with its zone (2026-01-31T09:00:00Z)"
        ) from None
    return min(max(0.0, time), _YEAR_9999)


def _parse_time(text: str) -> float:
    time = datetime.fromisoformat(text.upper())
    if time.tzinfo is None or text[4:5] != "-":
        raise ValueError(text)
    return time.timestamp()
