"""Where in the log each resource that is gone came and went, in twenty bytes."""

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
    """It keeps a hash in place of each name, so now and then it offers another's lifetime."""

    def __init__(self) -> None:
        self.came: dict[Uid, int] = {}
        """Of the resources that are still there."""
        self.forgotten = 0
        """It has forgotten some that went at this position or before."""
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
