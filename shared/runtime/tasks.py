import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any


async def run_together(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Run them all. If one fails, cancel the rest and raise its error, not a group of errors."""
    if not coroutines:
        return
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


async def wait_at_most(event: asyncio.Event, seconds: float | None) -> None:
    """Wait until the event is set or the time is up. None is no limit."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
