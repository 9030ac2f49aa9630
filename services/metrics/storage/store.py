"""Where samples arrive, and where their history is kept: on NATS, or in memory."""

from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tidelog.services.metrics.storage.records import Mark

SAMPLES_KEPT_SECONDS = 24 * 3600
ROLLUPS_KEPT_SECONDS = 15 * 86400


class Message(NamedTuple):
    mark: Mark
    data: bytes


class Intake(Protocol):
    """What was published lately, unchecked."""

    def open(self) -> AbstractAsyncContextManager[None]:
        """Messages are taken in from now on."""

    def follow(self, after: Mark) -> AsyncGenerator[list[Message], None]:
        """Every later message that it still holds, once each. It waits out an outage."""

    async def end(self) -> Mark:
        """The latest message's mark, or the zero mark if it holds none."""


class Shelf(Protocol):
    """Records at positions 1, 2, 3..., of which the oldest drop off."""

    async def positions(self) -> range:
        """Those that it holds. Even when it is empty, `stop` is the next to be used."""

    async def append(self, data: bytes, position: int) -> None:
        """Raises Fenced unless that is the next position, so it is safe to repeat."""

    async def read(self, position: int) -> bytes:
        """Nothing, if there is no such record."""

    def scan(self, positions: range) -> AsyncGenerator[bytes, None]:
        """Those of these records that it still holds, in order."""


@dataclass(frozen=True)
class Store:
    intake: Intake
    batches: Shelf
    rollups: Shelf
