"""An export: a header, the commits, the metric history and a trailer, as one JSON object a line.

A commit's line holds the stored bytes as they are, so that its checksum can still be verified.
docs/debugging.md describes the format.
"""

from collections import Counter
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing
from hashlib import blake2b

import msgspec

from tidelog.services.replay.records import batches
from tidelog.shared.backend.interface import Log, Record
from tidelog.shared.model.base import Instant
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.commit import Damaged, Entry, unseal
from tidelog.shared.version import VERSION

FORMAT = 1


class Header(msgspec.Struct, tag="header"):
    export: int
    """The format."""
    tidelog: str
    time: Instant
    commits: int


class Trailer(msgspec.Struct, tag="trailer"):
    lines: dict[str, int]
    """How many there are of each type."""
    checksum: str
    """Of all the lines before it."""


class _Line(msgspec.Struct):
    type: str
    position: int = 0


class NotAnExport(Exception):
    pass


class Flawed(Damaged):
    """The file was changed or cut off. The commits before that point can still be read."""

    def __init__(self, position: int, problem: str) -> None:
        Exception.__init__(self, problem)
        self.position = position
        self.problem = problem


_decode_line = codec.decoder(_Line)
_decode_header = codec.decoder(Header)
_decode_trailer = codec.decoder(Trailer)


async def write_export(
    log: Log, now: Instant, history: AsyncGenerator[tuple[str, list[bytes]], None] | None = None
) -> AsyncGenerator[bytes, None]:
    """Yields chunks of whole lines. `history` gives the metric history's lines and their type."""
    end, counts, checksum = await log.end(), Counter[str](), blake2b(digest_size=16)

    def counted(kind: str, lines: list[bytes]) -> bytes:
        counts[kind] += len(lines)
        run = b"\n".join(lines)
        checksum.update(run + b"\n")
        return run

    yield counted("header", [codec.encode(Header(FORMAT, VERSION, now, end))])
    async with aclosing(batches(log, 0, end)) as stored:
        async for batch in stored:
            yield counted("commit", list(map(_commit_line, batch)))
    if history:
        async with aclosing(history):
            async for kind, lines in history:
                if lines:
                    yield counted(kind, lines)
    yield codec.encode(Trailer(dict(counts), checksum.hexdigest()))


def _commit_line(record: Record) -> bytes:
    line = b'{"type":"commit","position":%d,%b' % (record.position, record.data[1:])
    try:
        if b"\n" not in line and _decode_line(line) == _Line("commit", record.position):
            return line.strip()
    except codec.UNREADABLE:
        pass
    return codec.encode({"type": "commit", "position": record.position, "garbled": record.data})


def read_header(line: bytes) -> Header:
    try:
        header = _decode_header(line)
    except codec.UNREADABLE as error:
        problem = f"its first line is not an export's header ({error})" if line else "it is empty"
        if line in {b"{", b"["}:
            problem = "it has been reformatted, and an export has one JSON object a line"
        raise NotAnExport(f"{problem}. Use the file as `tidelog export` wrote it") from None
    if header.export > FORMAT:
        raise NotAnExport(
            f"it is in format {header.export}, and Tidelog {VERSION} reads up to format {FORMAT}. "
            "Upgrade Tidelog"
        )
    return header


def is_trailer(line: bytes) -> bool:
    try:
        return _decode_line(line).type == "trailer"
    except codec.UNREADABLE:
        return False


def read_export(lines: Iterable[bytes]) -> Iterator[tuple[str, int, bytes]]:
    """Each line between header and trailer: its type, the log's position by then, and itself.

    It raises Flawed where the file stops being what was written. Line ends and blank lines,
    which editors and mail change, do not count.
    """
    numbered = ((n, line) for n, given in enumerate(lines, 1) if (line := given.strip()))
    _, first = next(numbered, (0, b""))
    header, position = read_header(first), 0
    checksum = blake2b(first + b"\n", digest_size=16)
    for number, line in numbered:
        try:
            head = _decode_line(line)
            trailer = _decode_trailer(line) if head.type == "trailer" else None
        except codec.UNREADABLE as error:
            if next(numbered, None) is None:
                break
            raise Flawed(position + 1, f"line {number} cannot be read ({error})") from None
        if trailer:
            if position < header.commits:
                raise Damaged(position + 1, f"it is missing, and the last is {header.commits}")
            if trailer.checksum != checksum.hexdigest():
                raise Flawed(position + 1, "the export's checksum does not match: it was altered")
            if extra := next(numbered, None):
                raise Flawed(position + 1, f"line {extra[0]} comes after the export's end")
            return
        if head.type == "commit" and head.position != (position := position + 1):
            if head.position < position:
                raise Damaged(position, f"line {number} has position {head.position} again")
            raise Damaged(position, f"it is missing, and the next record is #{head.position}")
        checksum.update(line + b"\n")
        yield head.type, position, line
    raise cut_off(position, header)


def cut_off(position: int, header: Header) -> Flawed:
    return Flawed(
        position + 1,
        f"the export is cut off: it has {position:,} of {header.commits:,} commits, and no trailer",
    )


def entries_of(lines: Iterable[bytes]) -> Iterator[Entry]:
    for kind, position, line in read_export(lines):
        if kind == "commit":
            yield unseal(position, line)
