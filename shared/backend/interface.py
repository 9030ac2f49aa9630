"""The storage and messaging that a service uses. Both implementations pass one contract suite."""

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
    """An append's `previous` is not the writer's latest record: another append came first."""


class TooLarge(Exception):
    def __init__(self, size: int, limit: int) -> None:
        super().__init__(f"it takes {size:,} bytes, and a message can hold {limit:,}")


class NoResponder(Exception):
    """The subject has no subscriber."""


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
        """Yield every later record once, in order, indefinitely. It resumes after an outage."""

    async def read(self, position: int) -> bytes:
        """One record. Raises KeyError if there is none."""

    async def end(self) -> int:
        """The position of the latest record."""

    async def latest(self, writer: str) -> int:
        """The position of the writer's latest record, or 0."""


Handler = Callable[[bytes], Awaitable[bytes | None]]


class Bus(Protocol):
    """Publish-subscribe and request-reply. Messages are not stored, and may be lost."""

    async def publish(self, subject: str, data: bytes) -> None: ...

    async def request(self, subject: str, data: bytes, timeout: Seconds) -> bytes:
        """The first reply. Raises NoResponder at once, or TimeoutError."""

    def serve(self, subject: str, handler: Handler) -> AbstractAsyncContextManager[None]:
        """Handle each message in a task of its own, and send back what that returns."""


class Vault(Protocol):
    """Secrets' values, kept out of the log."""

    async def put(self, values: dict[str, bytes]) -> str:
        """Store the values and return an opaque reference, which is the same for equal values."""

    async def get(self, reference: str) -> dict[str, bytes]:
        """Raises KeyError if they are not there."""

    async def sweep(self, keep: Callable[[str], bool], older_than: Seconds) -> None:
        """Delete the values last written over `older_than` ago, except those that `keep` picks."""


class SnapshotListing(NamedTuple):
    names: list[str]
    size: int
    """The total, in bytes."""


class Snapshots(Protocol):
    """Saved copies of the world, by name. They are a cache: the log can rebuild any of them."""

    async def listing(self) -> SnapshotListing: ...

    async def get(self, name: str) -> bytes:
        """Returns empty bytes if there is no such snapshot."""

    async def put(self, name: str, data: bytes) -> None: ...

    async def drop(self, name: str) -> None: ...


@dataclass(frozen=True)
class Backend:
    log: Log
    bus: Bus
    vault: Vault
    snapshots: Snapshots
    clock: Callable[[], Instant]
