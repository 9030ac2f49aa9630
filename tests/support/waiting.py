"""Tests wait for a condition, never for a fixed time."""

import asyncio
import inspect
import time

NOT_YET = (AssertionError, LookupError)
"""What a condition raises while it is false, or while a field or an item is still missing."""


def wait_for(condition, timeout=30):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while True:
        began = time.monotonic()
        try:
            value = condition()
            assert value, f"still {value!r} after {timeout} s"
        except NOT_YET:
            if time.monotonic() > deadline:
                raise
            # A condition that runs a command would otherwise take a core from what it waits for.
            time.sleep(min(max(0.05, time.monotonic() - began), 0.3))
        else:
            return value


async def eventually(condition, timeout=30):
    """The same, inside an event loop. The condition may be async."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + timeout
    while True:
        try:
            value = condition()
            value = await value if inspect.isawaitable(value) else value
            assert value, f"still {value!r} after {timeout} s"
        except NOT_YET:
            if clock() > deadline:
                raise
            await asyncio.sleep(0.02)
        else:
            return value
