"""The log positions at which each deleted resource was created and deleted, in twenty bytes."""

import struct
import zlib
from typing import NamedTuple

from tidelog.shared.model.base import Ref, Uid

REMEMBERED = 200_000

_RECORD = struct.Struct(">4sQQ")


class Lifetime(NamedTuple):
    came: int
    went: int


class Lifetimes:
    """Names are stored as hashes, so a lookup can also return another resource's lifetime."""

    def __init__(self) -> None:
        self.came: dict[Uid, int] = {}
        """Where each existing resource was created."""
        self.forgotten = 0
        """Lifetimes that ended at or before this position may have been dropped."""
        self._ended = bytearray()

    def end(self, ref: Ref, position: int) -> None:
        came = self.came.pop(ref.uid, position)
        self._ended += _RECORD.pack(_hash(ref.kind, ref.namespace, ref.name), came, position)
        if len(self._ended) > REMEMBERED * _RECORD.size:
            self.forgotten = _RECORD.unpack_from(self._ended)[2]
            del self._ended[: _RECORD.size]

    def of(self, kind: str, namespace: str, name: str) -> list[Lifetime]:
        """The latest to end is first."""
        found, key, offset = [], _hash(kind, namespace, name), len(self._ended)
        while (offset := self._ended.rfind(key, 0, offset + len(key) - 1)) >= 0:
            if offset % _RECORD.size == 0:
                found.append(Lifetime(*_RECORD.unpack_from(self._ended, offset)[1:]))
        return found


def _hash(*name: str) -> bytes:
    return zlib.crc32("/".join(name).encode(errors="replace")).to_bytes(4)
