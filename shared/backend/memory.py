"""The backend of tests and simulations."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager

from tidelog.shared.backend.handlers import Spawn, handler_tasks
from tidelog.shared.backend.interface import (
    MAX_MESSAGE_BYTES,
    Backend,
    Fenced,
    Handler,
    NoResponder,
    Record,
    SnapshotListing,
    TooLarge,
)
from tidelog.shared.model.base import Instant, Seconds


def memory_backend(clock: Callable[[], Instant] = time.time) -> Backend:
    return Backend(MemoryLog(), MemoryBus(), MemoryVault(clock), MemorySnapshots(), clock)


def _check_size(data: bytes) -> None:
    if len(data) > MAX_MESSAGE_BYTES:
        raise TooLarge(len(data), MAX_MESSAGE_BYTES)


class MemoryLog:
    def __init__(self) -> None:
        self._records: list[Record] = []
        self._latest: dict[str, int] = {}
        self._appended = asyncio.Event()

    async def append(self, writer: str, data: bytes, previous: int) -> int:
        _check_size(data)
        if self._latest.get(writer, 0) != previous:
            raise Fenced
        position = self._latest[writer] = len(self._records) + 1
        self._records.append(Record(position, data))
        self._appended.set()
        self._appended.clear()
        return position

    async def follow(self, after: int) -> AsyncGenerator[list[Record], None]:
        while True:
            while len(self._records) <= after:
                await self._appended.wait()
            batch = self._records[after:]
            after = batch[-1].position
            yield batch

    async def read(self, position: int) -> bytes:
        if not 1 <= position <= len(self._records):
            raise KeyError(position)
        return self._records[position - 1].data

    async def end(self) -> int:
        return len(self._records)

    async def latest(self, writer: str) -> int:
        return self._latest.get(writer, 0)


class MemoryBus:
    def __init__(self) -> None:
        self._subscriptions: list[tuple[str, Handler, Spawn]] = []

    async def publish(self, subject: str, data: bytes) -> None:
        self._deliver(subject, data, None)

    async def request(self, subject: str, data: bytes, timeout: Seconds) -> bytes:
        reply: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        if not self._deliver(subject, data, reply):
            raise NoResponder(subject)
        async with asyncio.timeout(timeout):
            return await reply

    @asynccontextmanager
    async def serve(self, subject: str, handler: Handler) -> AsyncIterator[None]:
        async with handler_tasks(subject) as spawn:
            subscription = (subject, handler, spawn)
            self._subscriptions.append(subscription)
            try:
                yield
            finally:
                self._subscriptions.remove(subscription)

    def _deliver(self, subject: str, data: bytes, reply: asyncio.Future[bytes] | None) -> bool:
        async def handle(handler: Handler) -> None:
            answer = await handler(data)
            if reply is not None and answer is not None and not reply.done():
                reply.set_result(answer)

        _check_size(data)
        subscriptions = [
            subscription
            for subscription in self._subscriptions
            if _matches(subscription[0], subject)
        ]
        for _, handler, spawn in subscriptions:
            spawn(handle(handler))
        return bool(subscriptions)


def _matches(pattern: str, subject: str) -> bool:
    return subject.startswith(pattern[:-1]) if pattern.endswith(".>") else subject == pattern


class MemoryVault:
    def __init__(self, clock: Callable[[], Instant]) -> None:
        self._clock = clock
        self._entries: dict[str, tuple[dict[str, bytes], Instant]] = {}
        self._issued = 0

    async def put(self, values: dict[str, bytes]) -> str:
        self._issued += 1
        same = (reference for reference, (kept, _) in self._entries.items() if kept == values)
        reference = next(same, f"secret-{self._issued}")
        self._entries[reference] = (dict(values), self._clock())
        return reference

    async def get(self, reference: str) -> dict[str, bytes]:
        return dict(self._entries[reference][0])

    async def sweep(self, keep: Callable[[str], bool], older_than: Seconds) -> None:
        for reference, (_, written) in list(self._entries.items()):
            if not keep(reference) and self._clock() - written >= older_than:
                del self._entries[reference]


class MemorySnapshots:
    def __init__(self) -> None:
        self._snapshots: dict[str, bytes] = {}

    async def listing(self) -> SnapshotListing:
        return SnapshotListing(list(self._snapshots), sum(map(len, self._snapshots.values())))

    async def get(self, name: str) -> bytes:
        return self._snapshots.get(name, b"")

    async def put(self, name: str, data: bytes) -> None:
        _check_size(data)
        self._snapshots[name] = data

    async def drop(self, name: str) -> None:
        self._snapshots.pop(name, None)
