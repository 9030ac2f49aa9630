"""Reads a file made by `tidelog export` as a read-only log."""

import asyncio
import codecs
import gzip
import io
import os
import shutil
import zlib
from array import array
from collections.abc import AsyncGenerator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from tidelog.services.replay.exports import cut_off, is_trailer, read_export, read_header
from tidelog.shared.backend.interface import Backend, Fenced, Record
from tidelog.shared.backend.memory import MemoryBus, MemorySnapshots, MemoryVault
from tidelog.shared.decoding import unicode_encoding
from tidelog.shared.model.log.commit import Damaged

_BATCH = 256
_TAIL_BYTES = 4096
_CHUNK_BYTES = 2**18


@contextmanager
def open_export(path: Path) -> Iterator[IO[bytes]]:
    """Open an export as seekable UTF-8, even if it is piped, gzipped or PowerShell's UTF-16."""
    with ExitStack() as files:
        file: IO[bytes] = files.enter_context(path.open("rb"))
        if not file.seekable():
            file = files.enter_context(_temporary_copy(file))
        if _first_bytes(file).startswith(b"\x1f\x8b"):
            file = files.enter_context(_temporary_copy(gzip.GzipFile(fileobj=file)))
        if (encoding := unicode_encoding(_first_bytes(file))) != "utf-8":
            recoded = codecs.EncodedFile(file, "utf-8", encoding, errors="surrogateescape")
            file = files.enter_context(_temporary_copy(recoded))
        yield file


def lines_of(file: IO[bytes]) -> IO[bytes]:
    """Rewind the file, so that iterating over it starts at the first line."""
    file.seek(0)
    return file


def _first_bytes(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    return start


@contextmanager
def _temporary_copy(source: IO[bytes] | io.BufferedIOBase) -> Iterator[IO[bytes]]:
    with TemporaryFile() as copy:
        # Copy whatever precedes the damage. The reader then reports the export as cut off.
        with suppress(EOFError, zlib.error, gzip.BadGzipFile, UnicodeError):
            shutil.copyfileobj(source, copy, io.DEFAULT_BUFFER_SIZE)
        copy.flush()
        yield copy


class ExportLog:
    """A read-only log over an export. Only each commit's byte offsets are held in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self.header = read_header(next(filter(None, map(bytes.strip, lines_of(file))), b""))
        self.flaw: Damaged | None = None
        """The damage that ends the export early, if there is any."""
        self._file = file
        self._starts, self._ends = array("Q"), array("Q")
        try:
            self._index()
        except Damaged as flaw:
            self.flaw = flaw

    def _index(self) -> None:
        start = end = lines_of(self._file).tell()

        def lines() -> Iterator[bytes]:
            nonlocal start, end
            for line in self._file:
                start, end = end, end + len(line)
                yield line

        for kind, position, _ in read_export(lines()):
            if kind == "commit":
                self._starts.append(start)
                self._ends.append(end)
            elif position == self.header.commits:
                # The rest is metric history, which can be far longer than the log.
                self._file.seek(max(0, self._file.seek(0, os.SEEK_END) - _TAIL_BYTES))
                if not is_trailer(self._file.read().strip().rpartition(b"\n")[2]):
                    raise cut_off(position, self.header)
                return

    def metric_lines(self, from_end: int | None = None) -> Iterator[bytes]:
        """The metric history in chunks of whole lines, or only its last `from_end` bytes."""
        descriptor, rest = self._file.fileno(), b""
        offset = self._ends[-1] if self._ends else 0
        if from_end:
            offset = max(offset, os.fstat(descriptor).st_size - from_end)
        while chunk := os.pread(descriptor, _CHUNK_BYTES, offset):
            offset += len(chunk)
            lines, _, rest = (rest + chunk).rpartition(b"\n")
            yield lines

    def as_backend(self) -> Backend:
        """A backend over this log, whose clock is stopped at the time of the export."""

        def clock() -> float:
            return self.header.time

        return Backend(self, MemoryBus(), MemoryVault(clock), MemorySnapshots(), clock)

    async def append(self, writer: str, data: bytes, previous: int) -> int:
        raise Fenced

    async def follow(self, after: int) -> AsyncGenerator[list[Record], None]:
        rest = range(after + 1, await self.end() + 1)
        for index in range(0, len(rest), _BATCH):
            yield [Record(each, await self.read(each)) for each in rest[index : index + _BATCH]]
        await asyncio.Event().wait()

    async def read(self, position: int) -> bytes:
        if not 1 <= position <= len(self._starts):
            raise KeyError(position)
        start, end = self._starts[position - 1], self._ends[position - 1]
        return os.pread(self._file.fileno(), end - start, start)

    async def end(self) -> int:
        return len(self._starts)

    async def latest(self, writer: str) -> int:
        """Only writers call this, and an export has none."""
        return 0
