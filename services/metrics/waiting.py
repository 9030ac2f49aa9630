import asyncio
from collections.abc import Callable
from contextlib import suppress

from tidelog.shared.model.base import Instant

# A timer must not fire a rounding error before its time, and find nothing to do.
_SLACK_SECONDS = 0.001


async def wait(stirred: asyncio.Event, until: Instant | None, clock: Callable[[], Instant]) -> None:
    """Wait to be stirred, or for a time."""
    with suppress(TimeoutError):
        async with asyncio.timeout(None if until is None else until - clock() + _SLACK_SECONDS):
            await stirred.wait()
    stirred.clear()
