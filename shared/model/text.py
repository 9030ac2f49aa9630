"""Times, lengths of time and counts, as people read them."""

from datetime import UTC, datetime

from tidelog.shared.model.base import Instant, Seconds


def timestamp(time: Instant, precision: str = "seconds") -> str:
    """RFC 3339, in UTC."""
    return datetime.fromtimestamp(time, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def duration(length: Seconds) -> str:
    for unit, size in (("h", 3600), ("m", 60)):
        if length and length % size == 0:
            return f"{length / size:g}{unit}"
    return f"{length:g}s"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
