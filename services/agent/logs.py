"""Reading a container's log, whichever driver wrote it."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path

from tidelog.services.agent.driver import Driver
from tidelog.services.agent.log_times import first_write_since, with_timestamps
from tidelog.services.agent.process.wrapper import segments
from tidelog.services.agent.store import Attempt
from tidelog.shared.messages.pod_access import MAX_CHUNK_BYTES, Declined, Logs, ReadLogs

_LONGEST_WAIT_SECONDS = 30
_POLL_SECONDS = 0.2
_STAMPED_CHUNK_BYTES = MAX_CHUNK_BYTES // 8
"""Timestamps make empty lines 32 times as long."""


async def read_logs(driver: Driver, latest: Attempt, request: ReadLogs) -> Logs | Declined:
    """A cursor is `attempt:offset`, so a follower reads an attempt to its end after a restart."""
    name, offset = latest.container.name, None
    if request.cursor:
        if not (cursor := re.fullmatch(r"([0-9]{1,18}):([0-9]{1,18})", request.cursor)):
            return Declined("that is not a cursor from an earlier answer")
        number, offset = int(cursor[1]), int(cursor[2])
    elif request.previous and latest.number == 0:
        return Declined(f"{name} has not been restarted, so it has no previous log")
    else:
        between_attempts = latest.number > 0 and not latest.path.exists()
        number = latest.number - 1 if request.previous or between_attempts else latest.number
    attempt, clock = (
        Attempt(latest.pod_dir, latest.container, number),
        asyncio.get_running_loop().time,
    )
    deadline = clock() + min(request.wait, _LONGEST_WAIT_SECONDS)
    size = _STAMPED_CHUNK_BYTES if request.timestamps else MAX_CHUNK_BYTES
    while True:
        record = attempt.pod_dir.record
        state = record.states[name]
        exited = state.exited or state.attempt != number or record.gone_since is not None
        if not exited:
            await driver.collect_log(attempt)
        if offset is None:
            offset = _first_offset(attempt.path, request)
        data, offset = _read(attempt.path, offset, size)
        more = len(data) == size
        if data and request.timestamps:
            start = offset - len(data)
            mid_line = _is_mid_line(attempt.path, start)
            data = with_timestamps(attempt.path, data, start, mid_line=mid_line)
        if data or exited or clock() >= deadline:
            ended = exited and not more
            return Logs(data, f"{number}:{offset}", more, ended, timed=request.needs_times)
        await asyncio.sleep(_POLL_SECONDS)


def _first_offset(folder: Path, request: ReadLogs) -> int:
    offset = 0 if request.tail is None else _tail(folder, request.tail)
    if request.since is None:
        return offset
    end = _tail(folder, 0)  # Before the times are read, so that no new line is passed over.
    if (recent := first_write_since(folder, request.since)) is None:
        return end
    if _is_mid_line(folder, recent):  # That line began too early.
        data, after = _read(folder, recent, MAX_CHUNK_BYTES)
        recent = after - len(data.partition(b"\n")[2])
    return max(offset, recent)


def _is_mid_line(folder: Path, offset: int) -> bool:
    before, end = _read(folder, max(0, offset - 1), 1)
    return end == offset and before not in {b"", b"\n"}


def _read(folder: Path, offset: int, size: int) -> tuple[bytes, int]:
    """Read from the offset, skipping what was rotated away. Returns the data and next offset."""
    data = b""
    if not folder.exists():
        return data, offset
    for start in segments(str(folder)):
        with suppress(FileNotFoundError), (folder / f"log.{start}").open("rb") as segment:
            if len(data) < size:
                offset = max(offset, start)
                segment.seek(offset - start)
                piece = segment.read(size - len(data))
                data, offset = data + piece, offset + len(piece)
    return data, offset


def _tail(folder: Path, lines: int) -> int:
    data, end = _read(folder, 0, 64 * MAX_CHUNK_BYTES)
    if lines == 0:
        return end
    pieces = data.removesuffix(b"\n").rsplit(b"\n", lines)
    return end - len(data) + (len(pieces[0]) + 1 if len(pieces) > lines else 0)
