"""Where samples arrive, and where their history is kept: on NATS, or in memory."""

from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tidelog.services.metrics.storage.records import Cursor
from tidelog.shared.model.base import Instant

SAMPLES_KEPT_SECONDS = 24 * 3600
ROLLUPS_KEPT_SECONDS = 15 * 86400


class Message(NamedTuple):
    cursor: Cursor
    data: bytes


class Epoch(NamedTuple):
    """A span of time in which a buffer has received messages without interruption."""

    created: Instant = 0
    leader: str = ""


class IngestBuffer(Protocol):
    """Recently published messages, not yet validated."""

    epoch: Epoch
    """It is brought up to date by `open` and `end`, and before `follow` yields a new epoch's."""

    def open(self) -> AbstractAsyncContextManager[None]:
        """Start receiving messages."""

    def follow(self, after: Cursor) -> AsyncGenerator[list[Message], None]:
        """Every message after the cursor that is still buffered, once. It retries in an outage."""

    async def end(self) -> Cursor:
        """The latest message's cursor, or the zero cursor if the buffer is empty."""

    async def trim(self, before: Cursor) -> None:
        """Drop the messages before the cursor's own, unless that is gone. It may fail silently."""


class RecordStream(Protocol):
    """An append-only stream of records at positions 1, 2, 3... The oldest expire."""

    async def positions(self) -> range:
        """The stored positions. Even when it is empty, `stop` is the next position to write."""

    async def append(self, data: bytes, position: int) -> None:
        """Raises Fenced unless that is the next position, so it is safe to repeat."""

    async def read(self, position: int) -> bytes:
        """Empty if there is no such record."""

    def scan(self, positions: range) -> AsyncGenerator[bytes, None]:
        """Those of these records that it still holds, in order."""


@dataclass(frozen=True)
class Store:
    buffer: IngestBuffer
    own_buffer: IngestBuffer
    """For the samples of agents, routers and the metrics service."""
    batches: RecordStream
    rollups: RecordStream
