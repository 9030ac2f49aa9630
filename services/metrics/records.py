"""The stored form of metric history. docs/metrics.md describes it, and it stays readable for good.

A new field gets a default, and older versions ignore it. Any other change needs a new format.
"""

import zlib
from typing import NamedTuple, TypeVar

import msgspec

from tidelog.services.metrics.buckets import Buckets, Point
from tidelog.services.metrics.series import Series
from tidelog.shared.model.base import Instant
from tidelog.shared.version import VERSION

FORMAT = 1
_MAGIC = b"TLM"


class Mark(NamedTuple):
    """A message of the intake. Positions begin again when NATS restarts; with the time, unique."""

    microseconds: int = 0
    position: int = 0

    @property
    def time(self) -> Instant:
        return self.microseconds / 1e6


class Stored(msgspec.Struct):
    latest: Instant
    """No sample up to here has a later time. It never falls, so a search can skip old records."""


class Batch(Stored):
    intake: Mark
    """The last message that it covers."""
    points: list[Point]


class Rollup(Stored):
    """What the batches since the last rollup add to each minute, however late they came."""

    through: int
    """The position of the last batch that it covers."""
    minutes: dict[Series, Buckets]


S = TypeVar("S", bound=Stored)


class NewerFormat(Exception):
    def __init__(self, number: int) -> None:
        super().__init__(
            f"the metric history is in format {number}, and Tidelog {VERSION} reads up to "
            f"format {FORMAT}. Upgrade Tidelog"
        )


def pack(record: Stored) -> bytes:
    return _MAGIC + bytes([FORMAT]) + zlib.compress(msgspec.msgpack.encode(record), level=1)


def unpack(data: bytes, kind: type[S]) -> S | None:
    """None if it is damaged. Unlike the log, history is still of use with a record missing."""
    if len(data) < 4 or not data.startswith(_MAGIC):
        return None
    if data[3] > FORMAT:
        raise NewerFormat(data[3])
    try:
        return msgspec.msgpack.decode(zlib.decompress(data[4:]), type=kind)
    except (zlib.error, msgspec.DecodeError):
        return None
