"""What HAProxy has carried: a line of its log for each request, and its counters."""

import asyncio
import re
import socket
import time
from collections import Counter, defaultdict
from contextlib import suppress
from math import expm1, log1p
from pathlib import Path

from tidelog.services.router.haproxy.config import LOG_SOCKET, owner
from tidelog.services.router.haproxy.master import Survey, within_reach
from tidelog.services.router.meter import Tally, Traffic

_STEP = 0.004
"""Latencies are rounded to steps of this ratio, and so are off by half of it at most."""

_LINE = re.compile(rb"([^/ ]+/[^/ ]+/[^/ ]+/\S\S) (?:(\d+)|-\d*)")
"""A bad request has no time, and a clock that is set back gives a negative one."""
_CHUNK_BYTES = 2**18
_CAUGHT_UP_BYTES = 2**13
_GATHER_SECONDS = 0.25
_GATHER_PHASE = 0.05
"""It reads this long before each quarter second, so each measurement covers a whole second."""


class TrafficLog:
    def __init__(self, directory: Path) -> None:
        self._path = directory / LOG_SOCKET
        self._lines: Counter[bytes] = Counter()
        self._retries: dict[tuple[int, str, str], int] = {}

    async def listen(self) -> None:
        loop = asyncio.get_running_loop()
        self._path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as server:
            with within_reach(self._path) as path:
                server.bind(path)
            server.listen()
            server.setblocking(False)  # noqa: FBT003
            async with asyncio.TaskGroup() as workers:
                while True:
                    connection, _ = await loop.sock_accept(server)
                    workers.create_task(self._read(connection))

    async def _read(self, connection: socket.socket) -> None:
        rest = b""
        with connection, suppress(OSError):
            while data := await asyncio.get_running_loop().sock_recv(connection, _CHUNK_BYTES):
                *lines, rest = (rest + data).split(b"\n")
                # When there are many, most are alike, and so are parsed only once.
                self._lines.update(lines)
                # While the socket has room, HAProxy spends a system call on every few lines. Once
                # it is full they gather in its ring, and then come by the hundred.
                pause = -(time.time() + _GATHER_PHASE) % _GATHER_SECONDS
                await asyncio.sleep(pause if len(data) < _CAUGHT_UP_BYTES else 0)

    def _in_steps(self) -> Counter[tuple[bytes, int]]:
        """A line is `backend/server/status/ending microseconds`, or a remark of HAProxy's."""
        lines, self._lines = self._lines, Counter()
        steps: Counter[tuple[bytes, int]] = Counter()
        for line, count in lines.items():
            if found := _LINE.fullmatch(line):
                steps[found[1], round(log1p(int(found[2] or 0)) / _STEP)] += count
        return steps

    def take(self, survey: Survey | None) -> Traffic:
        """All since the last call."""
        traffic: Traffic = defaultdict(Tally)
        for (what, step), count in self._in_steps().items():
            backend, server, status, ending = what.decode().split("/")
            # What an old worker passes on, the new one logs. A bad request reaches no backend.
            if backend.endswith("-successor") or "_" in backend:
                continue
            tally = traffic[owner(backend), None if server == "<NOSRV>" else owner(server)]
            tally.requests += count
            tally.failed += count * _failed(status, ending)
            # A connection or a WebSocket lasts as long as its ends like.
            if status not in {"tcp", "101"}:
                tally.latencies[float(f"{expm1(step * _STEP) / 1e6:.4g}")] += count
        if survey:
            self._add_counters(traffic, survey)
        return traffic

    def _add_counters(self, traffic: Traffic, survey: Survey) -> None:
        before, self._retries = self._retries, {}
        for worker in (survey.current, *survey.old):
            # What a backend has and none of its servers is waiting for a pod.
            waiting = {backend: row.requests for backend, row in worker.backends.items()}
            for (backend, server), row in worker.servers.items():
                key = (worker.pid, backend, server)
                self._retries[key] = row.retries
                retried = max(0, row.retries - before.get(key, 0))
                if row.requests or retried:
                    tally = traffic[owner(backend), owner(server)]
                    tally.in_flight += row.requests
                    tally.retried += retried
                    waiting[backend] -= row.requests
            for backend, count in waiting.items():
                if count > 0:
                    traffic[owner(backend), None].in_flight += count


def _failed(status: str, ending: str) -> bool:
    """`ending` says who ended it (Client, Server or Proxy), and when (as in Connecting)."""
    who, when = ending[0].upper(), ending[1]
    if who == "C":
        return False
    if status in {"tcp", "101"}:
        return when == "C"
    return who == "S" or int(status) >= 500
