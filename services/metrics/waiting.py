"""Sleeping until a deadline or a wake-up, whichever comes first."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from tidelog.shared.model.base import Instant

# Wake slightly late: a timer that fires a rounding error early would find nothing due.
_SLACK_SECONDS = 0.001


async def wait(wake_up: asyncio.Event, until: Instant | None, clock: Callable[[], Instant]) -> None:
    """Wait until the event is set or the time comes, and then clear the event."""
    with suppress(TimeoutError):
        async with asyncio.timeout(None if until is None else until - clock() + _SLACK_SECONDS):
            await wake_up.wait()
    wake_up.clear()
