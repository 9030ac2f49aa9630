"""Collects request statistics from HAProxy's request log and its counters."""

import asyncio
import re
import socket
import time
from collections import Counter, defaultdict
from contextlib import suppress
from math import expm1, log1p
from pathlib import Path

from tidelog.services.router.haproxy.config import LOG_SOCKET, uid_in
from tidelog.services.router.haproxy.runtime_api import Status, short_socket_path
from tidelog.services.router.request_metrics import RequestStats, Traffic

_STEP = 0.004
"""Latencies are rounded to logarithmic steps of 0.4%, so they are off by at most 0.2%."""

_LINE = re.compile(rb"([^/ ]+/[^/ ]+/[^/ ]+/\S\S) (?:(\d+)|-\d*)")
"""A malformed request has no duration, and a clock that steps back gives a negative one."""
_CHUNK_BYTES = 2**18
_CAUGHT_UP_BYTES = 2**13
_READ_INTERVAL_SECONDS = 0.25
_READ_EARLY_SECONDS = 0.05
"""Read this long before each quarter second, so that each measurement covers a whole second."""


class RequestLog:
    def __init__(self, directory: Path) -> None:
        self._path = directory / LOG_SOCKET
        self._lines: Counter[bytes] = Counter()
        self._retries: dict[tuple[int, str, str], int] = {}

    async def listen(self) -> None:
        loop = asyncio.get_running_loop()
        self._path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as server:
            with short_socket_path(self._path) as path:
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
                # Under load most lines are identical, so count them now and parse each only once.
                self._lines.update(lines)
                # Pause between reads. While the socket has room, HAProxy makes a system call for
                # every few lines. Once it is full, lines collect in HAProxy's ring buffer and
                # arrive in batches of hundreds.
                pause = -(time.time() + _READ_EARLY_SECONDS) % _READ_INTERVAL_SECONDS
                await asyncio.sleep(pause if len(data) < _CAUGHT_UP_BYTES else 0)

    def _parse_lines(self) -> Counter[tuple[bytes, int]]:
        """Request lines are `backend/server/status/termination microseconds`.

        Others are skipped.
        """
        lines, self._lines = self._lines, Counter()
        steps: Counter[tuple[bytes, int]] = Counter()
        for line, count in lines.items():
            if found := _LINE.fullmatch(line):
                steps[found[1], round(log1p(int(found[2] or 0)) / _STEP)] += count
        return steps

    def take(self, haproxy: Status | None) -> Traffic:
        """The traffic since the last call."""
        traffic: Traffic = defaultdict(RequestStats)
        for (what, step), count in self._parse_lines().items():
            backend, server, status, termination = what.decode().split("/")
            # The new worker logs what an old one forwards. A malformed request has no backend.
            if backend.endswith("-successor") or "_" in backend:
                continue
            stats = traffic[uid_in(backend), None if server == "<NOSRV>" else uid_in(server)]
            stats.requests += count
            stats.failed += count * _failed(status, termination)
            # A TCP connection or a WebSocket has no latency, and it is normal to leave one.
            if status not in {"tcp", "101"}:
                stats.abandoned += count * (termination[0] in "Cc")
                stats.latencies[float(f"{expm1(step * _STEP) / 1e6:.4g}")] += count
        if haproxy:
            self._add_counters(traffic, haproxy)
        return traffic

    def _add_counters(self, traffic: Traffic, haproxy: Status) -> None:
        before, self._retries = self._retries, {}
        for worker in (haproxy.current, *haproxy.old):
            # A backend's requests that are on none of its servers are waiting for a pod.
            waiting = {backend: counters.requests for backend, counters in worker.backends.items()}
            for (backend, server), counters in worker.servers.items():
                key = (worker.pid, backend, server)
                self._retries[key] = counters.retries
                retried = max(0, counters.retries - before.get(key, 0))
                if counters.requests or retried:
                    stats = traffic[uid_in(backend), uid_in(server)]
                    stats.in_flight += counters.requests
                    stats.retried += retried
                    waiting[backend] -= counters.requests
            for backend, count in waiting.items():
                if count > 0:
                    traffic[uid_in(backend), None].in_flight += count


def _failed(status: str, termination: str) -> bool:
    """`termination` is HAProxy's termination state.

    Its first letter is who ended the session (Client, Server or Proxy), and its second is the phase
    (C for connecting).
    """
    who, when = termination[0].upper(), termination[1]
    if who == "C":
        return False
    if status in {"tcp", "101"}:
        return when == "C"
    return who == "S" or int(status) >= 500
