"""Asking and telling a running HAProxy, through its master process."""

import asyncio
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tidelog.services.router.haproxy.config import WORKER_SOCKET
from tidelog.services.router.router import ProxyAway
from tidelog.shared.config import HAPROXY_MASTER_SOCKET

_PATIENCE_SECONDS = 5
_SETTLE_SECONDS = 1
_COMMANDS_A_LINE = 30
_LONGEST_SOCKET_PATH = 100
_NO_SUCH_WORKER = b"Can't find the target PID"
# Replies have no status code. Success is silence, or one of these.
_SUCCESS = {"", "New server registered.", "Server deleted."}


class Row(NamedTuple):
    enabled: bool
    requests: int
    """In flight."""
    retries: int
    """How often it has failed a request that was then tried again."""


@dataclass(frozen=True)
class Worker:
    pid: int
    version: str
    shape: str
    stopping: bool
    frontends: list[str]
    backends: dict[str, Row]
    servers: dict[tuple[str, str], Row]
    """By backend and name."""


@dataclass(frozen=True)
class Survey:
    pid: int
    failed_reloads: int
    current: Worker
    old: list[Worker]
    """Those that a reload has replaced, and that are finishing their requests."""


class Master:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    async def survey(self) -> Survey | None:
        """None if no HAProxy runs. It waits out a reload, or the exit of a worker."""
        deadline = time.monotonic() + _SETTLE_SECONDS
        while time.monotonic() < deadline:
            with suppress(ProxyAway):
                return await self._survey()
            await asyncio.sleep(0.01)
        return await self._survey()

    async def _survey(self) -> Survey | None:
        try:
            listing = await self._ask("show proc")
        except ProxyAway:
            # The master does not listen while it reloads, but a worker always does.
            if await self._has_worker():
                raise
            return None
        master = re.search(r"^(\d+) +master .*failed: (\d+)", listing, re.MULTILINE)
        pids = re.findall(r"^(\d+) +worker ", listing, re.MULTILINE)
        # The current one is listed first.
        workers = [await self._worker(int(pid)) for pid in pids]
        if not master or not workers or workers[0].stopping:
            raise ProxyAway("HAProxy is starting or stopping")
        return Survey(int(master[1]), int(master[2]), workers[0], workers[1:])

    async def tell(self, worker: Worker, commands: Sequence[str]) -> list[str]:
        """Returns its complaints."""
        replies = []
        for first in range(0, len(commands), _COMMANDS_A_LINE):
            batch = commands[first : first + _COMMANDS_A_LINE]
            reply = await self._ask("; ".join(f"@!{worker.pid} {command}" for command in batch))
            replies += reply.splitlines()
        return [reply for reply in replies if reply.strip() not in _SUCCESS]

    async def reload(self) -> None:
        await self._ask("reload")

    async def _worker(self, pid: int) -> Worker:
        reply = await self._ask(f"@!{pid} show info; @!{pid} show stat")
        head, _, table = reply.partition("# pxname,")
        if not table.endswith("\n\n") or "Stopping: " not in head:
            raise ProxyAway("a worker of HAProxy is not answering")
        return _read_worker(pid, head, table)

    async def _ask(self, line: str) -> str:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                with within_reach(self._directory / HAPROXY_MASTER_SOCKET) as path:
                    reader, writer = await asyncio.open_unix_connection(path)
                with closing(writer):
                    # A master takes ten connections. Ended in any other way than by `quit`, one
                    # that was meant for a worker that has just exited stays open for good in 2.6.
                    writer.write(f"{line}; quit\n".encode())
                    reply = b""
                    # After this reply, 3.0 does not hang up.
                    while _NO_SUCH_WORKER not in reply[-200:] and (
                        more := await reader.read(2**20)
                    ):
                        reply += more
                    return reply.decode(errors="replace")
        except OSError as error:
            raise ProxyAway("HAProxy is not answering") from error

    async def _has_worker(self) -> bool:
        try:
            with within_reach(self._directory / WORKER_SOCKET) as path:
                _, writer = await asyncio.open_unix_connection(path)
        except (ConnectionRefusedError, FileNotFoundError):
            return False
        except OSError:
            return True
        writer.close()
        return True


def _read_worker(pid: int, head: str, table: str) -> Worker:
    info = dict(re.findall(r"^(\w+): (.*)$", head, re.MULTILINE))
    stopping = info["Stopping"] != "0"
    worker = Worker(pid, info["Version"], info.get("description", ""), stopping, [], {}, {})
    titles, *lines = f"pxname,{table}".strip().splitlines()
    status, now, again, elsewhere = map(
        titles.split(",").index, ("status", "scur", "wretr", "wredis")
    )
    for line in lines:
        cells = line.split(",", status + 1)
        proxy, name = cells[:2]
        if name == "FRONTEND":
            worker.frontends.append(proxy)
        elif not proxy.endswith("-successor"):
            # One failure counts as a retry, as a redispatch, or as both.
            retries = max(int(cells[again] or 0), int(cells[elsewhere] or 0))
            row = Row(not cells[status].startswith("MAINT"), int(cells[now]), retries)
            if name == "BACKEND":
                worker.backends[proxy] = row
            else:
                worker.servers[proxy, name] = row
    return worker


@contextmanager
def within_reach(socket: Path) -> Iterator[str]:
    """A name for a socket that the system takes, however long its folder's is."""
    if len(bytes(socket)) <= _LONGEST_SOCKET_PATH:
        yield str(socket)
        return
    with TemporaryDirectory(dir="/tmp") as scratch:
        Path(scratch, "to").symlink_to(socket.parent)
        yield f"{scratch}/to/{socket.name}"
