"""A moment, as a user names one."""

import re
from datetime import datetime

When = int | float
"""A log position, or seconds since the epoch."""

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhd])")
_YEAR_9999 = 253_370_764_800.0


def parse_duration(text: str) -> float:
    """Read `90s` or `1h30m`."""
    if not text or _PART.sub("", text):
        raise ValueError(f"{text!r} is not a length of time, such as 30s, 10m or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))


def parse_when(text: str, now: float) -> When:
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    if text == "now":
        return now
    try:
        time = _parse_time(text) if text[4:5] == "-" else now - parse_duration(text)
    except ValueError:
        raise ValueError(
            f"{text!r} is not a log position (1234), an age (10m) or an RFC 3339 time "
            "with its zone (2026-01-31T09:00:00Z)"
        ) from None
    return min(max(0.0, time), _YEAR_9999)


def _parse_time(text: str) -> float:
    time = datetime.fromisoformat(text.upper())
    if time.tzinfo is None:
        raise ValueError(text)
    return time.timestamp()
