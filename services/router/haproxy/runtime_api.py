"""A client for HAProxy's Runtime API, through the master CLI socket."""

import asyncio
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tidelog.services.router.haproxy.config import WORKER_SOCKET
from tidelog.services.router.router import ProxyUnavailable
from tidelog.shared.config import HAPROXY_MASTER_SOCKET

_TIMEOUT_SECONDS = 3
_COMMANDS_PER_LINE = 30
_LONGEST_SOCKET_PATH = 100
_NO_SUCH_WORKER = b"Can't find the target PID"
# Replies have no status code. Success is silence, or one of these.
_SUCCESS = {"", "New server registered.", "Server deleted."}


class Stats(NamedTuple):
    enabled: bool
    requests: int
    """In flight."""
    retries: int
    """How many failed attempts were retried."""


@dataclass(frozen=True)
class Worker:
    pid: int
    version: str
    structure_hash: str
    stopping: bool
    frontends: list[str]
    backends: dict[str, Stats]
    servers: dict[tuple[str, str], Stats]
    """By backend and name."""


@dataclass(frozen=True)
class Status:
    pid: int
    failed_reloads: int
    current: Worker
    old: list[Worker]
    """Workers from before a reload, which are still finishing their requests."""


class Master:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    async def status(self) -> Status | None:
        """HAProxy's state, or None if it is not running. Retries during a reload or worker exit."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while True:
            try:
                return await self._read_status()
            except ProxyUnavailable:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.01)

    async def _read_status(self) -> Status | None:
        try:
            listing = await self._request("show proc")
        except ProxyUnavailable:
            # The master does not listen while it reloads, but a worker always does.
            if await self._has_worker():
                raise
            return None
        master = re.search(r"^(\d+) +master .*failed: (\d+)", listing, re.MULTILINE)
        pids = re.findall(r"^(\d+) +worker ", listing, re.MULTILINE)
        # The current one is listed first.
        workers = [await self._worker(int(pid)) for pid in pids]
        if not master or not workers or workers[0].stopping:
            raise ProxyUnavailable("HAProxy is starting or stopping")
        return Status(int(master[1]), int(master[2]), workers[0], workers[1:])

    async def execute(self, worker: Worker, commands: Sequence[str]) -> list[str]:
        """Run commands on a worker. Returns HAProxy's error messages."""
        replies = []
        for first in range(0, len(commands), _COMMANDS_PER_LINE):
            batch = commands[first : first + _COMMANDS_PER_LINE]
            reply = await self._request("; ".join(f"@!{worker.pid} {command}" for command in batch))
            replies += reply.splitlines()
        return [reply for reply in replies if reply.strip() not in _SUCCESS]

    async def reload(self) -> None:
        await self._request("reload")

    async def _worker(self, pid: int) -> Worker:
        reply = await self._request(f"@!{pid} show info; @!{pid} show stat")
        head, _, table = reply.partition("# pxname,")
        if not table.endswith("\n\n") or "Stopping: " not in head:
            raise ProxyUnavailable("a worker of HAProxy is not answering")
        return _read_worker(pid, head, table)

    async def _request(self, line: str) -> str:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                with short_socket_path(self._directory / HAPROXY_MASTER_SOCKET) as path:
                    reader, writer = await asyncio.open_unix_connection(path)
                with closing(writer):
                    # The master accepts only ten connections. Always end with `quit`: otherwise
                    # HAProxy 2.6 leaks a connection whose worker has just exited.
                    writer.write(f"{line}; quit\n".encode())
                    reply = b""
                    # HAProxy 3.0 does not close the connection after this error.
                    while _NO_SUCH_WORKER not in reply[-200:] and (
                        more := await reader.read(2**20)
                    ):
                        reply += more
                    return reply.decode(errors="replace")
        except OSError as error:
            raise ProxyUnavailable("HAProxy is not answering") from error

    async def _has_worker(self) -> bool:
        try:
            with short_socket_path(self._directory / WORKER_SOCKET) as path:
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
    status, current, retried, redispatched = map(
        titles.split(",").index, ("status", "scur", "wretr", "wredis")
    )
    for line in lines:
        cells = line.split(",", status + 1)
        proxy, name = cells[:2]
        if name == "FRONTEND":
            worker.frontends.append(proxy)
        elif not proxy.endswith("-successor"):
            # One failure counts as a retry, as a redispatch, or as both.
            retries = max(int(cells[retried] or 0), int(cells[redispatched] or 0))
            stats = Stats(not cells[status].startswith("MAINT"), int(cells[current]), retries)
            if name == "BACKEND":
                worker.backends[proxy] = stats
            else:
                worker.servers[proxy, name] = stats
    return worker


@contextmanager
def short_socket_path(socket: Path) -> Iterator[str]:
    """A path to the socket that fits the system's length limit, through a symlink if needed."""
    if len(bytes(socket)) <= _LONGEST_SOCKET_PATH:
        yield str(socket)
        return
    with TemporaryDirectory(dir="/tmp") as scratch:
        Path(scratch, "to").symlink_to(socket.parent)
        yield f"{scratch}/to/{socket.name}"
