"""The store of tests and simulations. It outlives the service, as NATS does."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager

from tidelog.services.metrics.storage.records import Cursor
from tidelog.services.metrics.storage.store import (
    ROLLUPS_KEPT_SECONDS,
    SAMPLES_KEPT_SECONDS,
    Epoch,
    Message,
    Store,
)
from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Backend, Fenced
from tidelog.shared.model.base import Instant, Seconds

_BUFFER_MESSAGES = 100_000


def memory_store(backend: Backend) -> Store:
    return Store(
        MemoryBuffer(backend, subjects.SAMPLES),
        MemoryBuffer(backend, subjects.OWN_SAMPLES),
        MemoryRecords(backend.clock, SAMPLES_KEPT_SECONDS),
        MemoryRecords(backend.clock, ROLLUPS_KEPT_SECONDS),
    )


class MemoryBuffer:
    """Unlike a JetStream stream, it receives nothing while no service has it open."""

    def __init__(self, backend: Backend, subject: str) -> None:
        self.epoch = Epoch()
        self._backend = backend
        self._subject = subject
        self._messages: dict[int, Message] = {}
        self._end = Cursor()
        self._grown = asyncio.Event()

    def open(self) -> AbstractAsyncContextManager[None]:
        return self._backend.bus.serve(f"{self._subject}.>", self._receive)

    async def follow(self, after: Cursor) -> AsyncGenerator[list[Message], None]:
        while True:
            while after.position >= self._end.position or not self._messages:
                await self._grown.wait()
            first = max(after.position, self._end.position - len(self._messages)) + 1
            after = self._end
            yield [self._messages[position] for position in range(first, after.position + 1)]

    async def end(self) -> Cursor:
        return self._end if self._messages else Cursor()

    async def trim(self, before: Cursor) -> None:
        for position in range(self._end.position - len(self._messages) + 1, before.position):
            del self._messages[position]

    def drop(self) -> None:
        """Lose what it holds, as in an overflow."""
        self._messages.clear()

    async def _receive(self, data: bytes) -> None:
        self._end = Cursor(round(self._backend.clock() * 1e6), self._end.position + 1)
        self._messages[self._end.position] = Message(self._end, data)
        self._messages.pop(self._end.position - _BUFFER_MESSAGES, None)
        self._grown.set()
        self._grown.clear()


class MemoryRecords:
    def __init__(self, clock: Callable[[], Instant], max_age: Seconds) -> None:
        self._clock = clock
        self._max_age = max_age
        self._records: dict[int, tuple[Instant, bytes]] = {}
        self._held = range(1, 1)

    async def positions(self) -> range:
        return self._held

    async def append(self, data: bytes, position: int) -> None:
        if position != self._held.stop:
            raise Fenced
        now, first = self._clock(), self._held.start
        self._records[position] = (now, data)
        while self._records[first][0] < now - self._max_age:
            del self._records[first]
            first += 1
        self._held = range(first, position + 1)

    async def read(self, position: int) -> bytes:
        return self._records[position][1] if position in self._held else b""

    async def scan(self, positions: range) -> AsyncGenerator[bytes, None]:
        for position in positions:
            if position in self._held:
                yield self._records[position][1]
