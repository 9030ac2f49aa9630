"""The stored form of metric history. docs/format.md describes it, and it stays readable for good.

A new field gets a default, and older versions ignore it. Any other change needs a new format.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import msgspec
import zstandard

from tidelog.services.metrics.series import Series
from tidelog.services.metrics.storage.buckets import Buckets, Point
from tidelog.shared.model.base import Instant
from tidelog.shared.version import VERSION

FORMAT = 1
_MAGIC = b"TLM"
_compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress


class Cursor(NamedTuple):
    """A message's place in the ingest buffer.

    Positions start again when NATS restarts, so the time is needed to make it unique.
    """

    microseconds: int = 0
    position: int = 0

    @property
    def time(self) -> Instant:
        return self.microseconds / 1e6


class Stored(msgspec.Struct):
    latest: Instant
    """The latest sample time in this or any earlier record. It allows a binary search."""


class Batch(Stored):
    cursor: Cursor = msgspec.field(name="intake")
    """The last message of the ingest buffer that it covers."""
    points: list[Point]
    own_cursor: Cursor = msgspec.field(default=Cursor(), name="ownIntake")
    """The same, for the buffer of Tidelog's own samples."""


class Rollup(Stored):
    """What the batches since the last rollup add to each minute, however late they came."""

    through: int
    """The position of the last batch that it covers."""
    minutes: dict[Series, Buckets]


class LazyRollup(Stored):
    """A Rollup that decodes only the series that are asked for, as sketches are slow to decode."""

    minutes: dict[Series, msgspec.Raw]

    def of(self, wanted: Callable[[Series], object]) -> dict[Series, Buckets]:
        return {series: _buckets(self.minutes[series]) for series in filter(wanted, self.minutes)}


_buckets = msgspec.msgpack.Decoder(Buckets).decode

S = TypeVar("S", bound=Stored)


class NewerFormat(Exception):
    def __init__(self, number: int) -> None:
        super().__init__(
            f"the metric history is in format {number}, and Tidelog {VERSION} reads up to "
            f"format {FORMAT}. Upgrade Tidelog"
        )


def pack(record: Stored) -> bytes:
    return _MAGIC + bytes([FORMAT]) + _compress(msgspec.msgpack.encode(record))


def unpack(data: bytes, kind: type[S]) -> S | None:
    """None if it is damaged. Unlike the log, history is still of use with a record missing."""
    if len(data) < 4 or not data.startswith(_MAGIC):
        return None
    if data[3] > FORMAT:
        raise NewerFormat(data[3])
    try:
        return msgspec.msgpack.decode(zstandard.decompress(data[4:]), type=kind)
    except (zstandard.ZstdError, msgspec.DecodeError):
        return None
