"""When each line of a log was written, from the `times.OFFSET` file beside each `log.OFFSET`.

Tidelog 0.1.0 kept no times. A line without one gets the next that is known, or else the time when
its file last changed: it was written no later than that.
"""

import re
from bisect import bisect_right
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from tidelog.services.agent.process.wrapper import MARK_BYTES, segments


def _marks(folder: Path, start: int) -> tuple[list[int], list[int]]:
    """The offsets in the whole log at which writes began, and their times in nanoseconds."""
    data = b""
    with suppress(FileNotFoundError):
        data = (folder / f"times.{start}").read_bytes()
    numbers = memoryview(data[: len(data) - len(data) % MARK_BYTES]).cast("Q").tolist()
    offsets, times = numbers[0::2], numbers[1::2]
    if offsets[:1] != [start]:
        return [start, *offsets], [*(times[:1] or [_changed(folder, start)]), *times]
    return offsets, times


def _changed(folder: Path, start: int) -> int:
    with suppress(FileNotFoundError):  # It may just have been rotated away.
        return (folder / f"log.{start}").stat().st_mtime_ns
    return 0


def first_write_since(folder: Path, seconds: float) -> int | None:
    """The offset of the first write at or after a time, if there is one."""
    for start in segments(str(folder)) if folder.exists() else ():
        for offset, time in zip(*_marks(folder, start), strict=True):
            if time >= seconds * 1e9:
                return offset
    return None


def with_timestamps(folder: Path, data: bytes, offset: int, *, mid_line: bool) -> bytes:
    """Put its time before each line of `data`, which was read at `offset`."""
    starts = segments(str(folder))
    offsets: list[int] = []
    times: list[int] = []
    for start, end in zip(starts, [*starts[1:], offset + 1], strict=False):
        if end > offset and start < offset + len(data):
            more_offsets, more_times = _marks(folder, start)
            offsets += more_offsets
            times += more_times

    def stamp(line: re.Match[bytes]) -> bytes:
        if mid_line and not line.start():
            return b""
        index = max(0, bisect_right(offsets, offset + line.start()) - 1)
        seconds, nanoseconds = divmod(times[index] if times else 0, 10**9)
        return f"{datetime.fromtimestamp(seconds, UTC):%FT%T}.{nanoseconds:09}Z ".encode()

    return re.sub(rb"(?ms)^(?=.)", stamp, data)
