"""Times in the log come from many clocks, and any of them can be wrong or be set back."""

from tidelog.shared.model.base import Instant, Seconds

_MOST_AHEAD: Seconds = 30


def is_ahead(stamp: Instant, now: Instant) -> bool:
    """Whether a thing is said to have happened so far ahead that nothing may wait for it.

    Otherwise a clock that had been a year fast would hold up scaling for a year.
    """
    return stamp > now + _MOST_AHEAD
