"""What a service needs from the outside. Both implementations pass one contract suite."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tidelog.shared.model.base import Instant, Seconds

MAX_MESSAGE_BYTES = 16 * 2**20
"""NATS's `max_payload`. An apply's commit holds its file twice: as input, and as events."""


class Unavailable(Exception):
    """NATS did not answer. Whatever was being sent may still arrive."""


class Fenced(Exception):
    """The writer's latest record is not the one that the append named."""


class TooLarge(Exception):
    def __init__(self, size: int, limit: int) -> None:
        super().__init__(f"it takes {size:,} bytes, and a message can hold {limit:,}")


class NoResponder(Exception):
    """Nobody serves the subject."""


class Record(NamedTuple):
    position: int
    data: bytes


class Log(Protocol):
    """An append-only sequence of records, at positions 1, 2, 3..."""

    async def append(self, writer: str, data: bytes, previous: int) -> int:
        """Append, if the writer's latest record is at `previous` (0 for none).

        So an append of unknown outcome is safe to repeat: at most one of the two lands.
        """

    def follow(self, after: int) -> AsyncGenerator[list[Record], None]:
        """Every later record, once each and in order, for ever. It waits out an outage."""

    async def read(self, position: int) -> bytes:
        """One record. Raises KeyError if there is none."""

    async def end(self) -> int:
        """The position of the latest record."""

    async def latest(self, writer: str) -> int:
        """The position of the writer's latest record, or 0."""


Handler = Callable[[bytes], Awaitable[bytes | None]]


class Bus(Protocol):
    """Messages that are not kept, and may be lost."""

    async def publish(self, subject: str, data: bytes) -> None: ...

    async def request(self, subject: str, data: bytes, timeout: Seconds) -> bytes:
        """The first reply. Raises NoResponder at once, or TimeoutError."""

    def serve(self, subject: str, handler: Handler) -> AbstractAsyncContextManager[None]:
        """Handle each message in a task of its own, and send back what that returns."""


class Vault(Protocol):
    """Secrets' values, kept out of the log."""

    async def put(self, values: dict[str, bytes]) -> str:
        """Store them under a reference that is equal for equal values, and gives nothing away."""

    async def get(self, reference: str) -> dict[str, bytes]:
        """Raises KeyError if they are not there."""

    async def sweep(self, keep: Callable[[str], bool], older_than: Seconds) -> None:
        """Forget the values that were last put that long ago, unless they are to be kept."""


class Stock(NamedTuple):
    names: list[str]
    size: int
    """Of them all, in bytes."""


class Snapshots(Protocol):
    """Saved states, by name. Losing any of them costs only time."""

    async def stock(self) -> Stock: ...

    async def get(self, name: str) -> bytes:
        """Nothing, if there is none of that name."""

    async def put(self, name: str, data: bytes) -> None: ...

    async def drop(self, name: str) -> None: ...


@dataclass(frozen=True)
class Backend:
    log: Log
    bus: Bus
    vault: Vault
    snapshots: Snapshots
    clock: Callable[[], Instant]
