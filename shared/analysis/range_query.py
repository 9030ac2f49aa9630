"""The start and end of a range query: `now()`, `now() - duration("5m")` or `date("...")`."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.common.formatting import parse_duration

_MOMENT = re.compile(
    r"""(?:now\(\)|date\(["'](?P<date>[^"']*)["']\))
    (?:\s*(?P<sign>[-+])\s*duration\(["'](?P<shift>[^"']*)["']\))?""",
    re.VERBOSE,
)


def parse_time(text: str, now: Instant = 0) -> Instant:
    """Raises ValueError."""
    found = _MOMENT.fullmatch(text.strip())
    if found and (shift := parse_duration(found["shift"] or "0s")) is not None:
        with suppress(ValueError):
            if found["date"] is not None:
                date = datetime.fromisoformat(found["date"])
                now = date.replace(tzinfo=date.tzinfo or UTC).timestamp()
            return now - shift if found["sign"] == "-" else now + shift
    raise ValueError('is not a time. Write now(), now() - duration("5m") or date("2030-01-31")')


def parse_step(text: str) -> Seconds:
    """Raises ValueError."""
    if not (seconds := parse_duration(text)):
        raise ValueError("is not a step. Write a duration, such as 30s")
    return seconds
