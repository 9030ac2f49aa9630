import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from contextvars import copy_context
from typing import Any

import structlog

logger = structlog.get_logger()

Spawn = Callable[[Coroutine[Any, Any, None]], None]


@asynccontextmanager
async def handler_tasks(subject: str) -> AsyncIterator[Spawn]:
    """Handle each message in its own task, so that a slow or failing one blocks no other."""
    tasks: set[asyncio.Task[None]] = set()
    context = copy_context()  # Carries the service's name for log lines.

    def spawn(handling: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(handling, context=context.copy())
        tasks.add(task)
        task.add_done_callback(finished)

    def finished(task: asyncio.Task[None]) -> None:
        tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("a message could not be handled", subject=subject, exc_info=error)

    try:
        yield spawn
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
