"""Sleeping until a deadline or a wake-up, whichever comes first."""

import asyncio
from collections.abc import Callable

from tidelog.shared.model.base import Instant
from tidelog.shared.runtime.tasks import wait_at_most

# Wake slightly late: a timer that fires a rounding error early would find nothing due.
_SLACK_SECONDS = 0.001


async def wait(wake_up: asyncio.Event, until: Instant | None, clock: Callable[[], Instant]) -> None:
    """Wait until the event is set or the time comes, and then clear the event."""
    await wait_at_most(wake_up, None if until is None else until - clock() + _SLACK_SECONDS)
    wake_up.clear()
