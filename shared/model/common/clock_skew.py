"""Times in the log come from many clocks, and any of them can be wrong or be set back."""

from tidelog.shared.model.base import Instant, Seconds

_MOST_AHEAD: Seconds = 30


def is_ahead(stamp: Instant, now: Instant) -> bool:
    """Whether a timestamp is so far in the future that it must be wrong, and is not waited for.

    Otherwise a clock that had been a year fast would hold up scaling for a year.
    """
    return stamp > now + _MOST_AHEAD
