"""A backup: a line that names its format, and then a zstd stream of parts.

Each part is its length and then MessagePack: a header, the messages of each stream as NATS has
them, and a trailer with the checksum of all before it. docs/format.md describes it.
"""

import re
from collections.abc import Iterator
from hashlib import blake2b
from typing import IO

import msgspec
import zstandard

from tidelog.local.home.profile import JoinListener
from tidelog.shared.model.base import Instant
from tidelog.shared.version import VERSION

FORMAT = 1

_FIRST_LINE = re.compile(rb"Tidelog backup, format ([0-9]{1,9})\n")
_MAX_PART_BYTES = 2**27
"""Above the largest message that any NATS takes."""


class Identity(msgspec.Struct, frozen=True):
    """The home's name, ports and credentials, which applications and joined hosts depend on."""

    host: str
    zone: str | None
    labels: dict[str, str]
    nats_port: int
    api_port: int
    token: str
    metrics_token: str
    join_listener: JoinListener | None = msgspec.field(name="door")
    authority: bytes | None


class Header(msgspec.Struct, frozen=True, tag="header"):
    tidelog: str
    time: Instant
    spans: dict[str, tuple[int, int]]
    """The first and last position of each stream whose positions matter."""
    identity: Identity | None


class Message(msgspec.Struct, frozen=True, tag="message"):
    stream: str
    position: int
    subject: str
    data: bytes


class _Trailer(msgspec.Struct, frozen=True, tag="trailer"):
    checksum: bytes


_Part = Header | Message | _Trailer
_decode = msgspec.msgpack.Decoder(_Part).decode


class BadBackup(Exception):
    pass


class Writer:
    def __init__(self, file: IO[bytes], header: Header) -> None:
        file.write(b"Tidelog backup, format %d\n" % FORMAT)
        self._file = file
        self._compressor = zstandard.ZstdCompressor().compressobj()
        self._checksum = blake2b(digest_size=16)
        self.write(header)

    def write(self, part: _Part) -> None:
        data = msgspec.msgpack.encode(part)
        self._checksum.update(data)
        self._file.write(self._compressor.compress(len(data).to_bytes(4) + data))

    def finish(self) -> None:
        self.write(_Trailer(self._checksum.digest()))
        self._file.write(self._compressor.flush())


def read(file: IO[bytes]) -> tuple[Header, Iterator[Message]]:
    """Parse a backup. Its checksum is verified only once the last message has been read."""
    first = _FIRST_LINE.fullmatch(file.readline(64))
    if not first:
        raise BadBackup("it is not a file that `tidelog backup` wrote")
    if int(first[1]) > FORMAT:
        raise BadBackup(
            f"it is in format {int(first[1])}, and Tidelog {VERSION} reads up to format {FORMAT}. "
            "Upgrade Tidelog"
        )
    parts = _parts(zstandard.ZstdDecompressor().stream_reader(file, closefd=False))
    if not isinstance(header := next(parts, None), Header):
        raise BadBackup("it is damaged")
    return header, (part for part in parts if isinstance(part, Message))


def _parts(stream: IO[bytes]) -> Iterator[Header | Message]:
    def take(size: int) -> bytes:
        if size > _MAX_PART_BYTES:
            raise BadBackup("it is damaged")
        if len(data := stream.read(size)) < size:
            raise BadBackup("it is cut off, or damaged")
        return data

    checksum = blake2b(digest_size=16)
    try:
        while True:
            size = int.from_bytes(take(4))
            data = take(size)
            part = _decode(data)
            if isinstance(part, _Trailer):
                break
            checksum.update(data)
            yield part
    except (zstandard.ZstdError, msgspec.DecodeError, UnicodeError, RecursionError):
        # The original error's message could quote a Secret.
        raise BadBackup("it is damaged") from None
    if part.checksum != checksum.digest():
        raise BadBackup("it is damaged: its checksum does not match")
