"""Named tasks on the memory backend, in virtual time. The harness and the simulator build on it."""

import asyncio
from collections.abc import Coroutine, Hashable
from contextvars import Context
from types import TracebackType
from typing import Any, Self, TypeVar

from tidelog.services.metrics.storage.memory import memory_store
from tidelog.services.replay.virtual.event_loop import VirtualLoop
from tidelog.shared.backend.memory import memory_backend
from tidelog.shared.model.base import Instant, Seconds

T = TypeVar("T")


class VirtualSystem:
    """Time passes only inside `run` and `run_for`. Leaving the `with` block ends all tasks."""

    def __init__(self, start: Instant) -> None:
        self._loop = VirtualLoop()
        self._start = start
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}
        self.backend = memory_backend(lambda: self._start + self._loop.time())
        self.store = memory_store(self.backend)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        for name in list(self._tasks):
            self.kill(name)
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()

    @property
    def now(self) -> Instant:
        return self.backend.clock()

    def add_task(
        self, name: Hashable, work: Coroutine[Any, Any, None], context: Context | None = None
    ) -> None:
        self._tasks[name] = self._loop.create_task(work, context=context)

    def kill(self, name: Hashable) -> None:
        task = self._tasks.pop(name)
        task.cancel()
        self._loop.run_until_complete(asyncio.wait([task]))

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Let time pass until the coroutine ends. A task that has crashed raises here."""
        result = self._loop.run_until_complete(coroutine)
        for task in self._tasks.values():
            if task.done():
                task.result()
        return result

    def run_for(self, seconds: Seconds) -> None:
        self.run(asyncio.sleep(seconds))

    def jump(self, seconds: Seconds) -> None:
        """Move the wall clock. As on a real machine, timers do not notice."""
        self._start += seconds
