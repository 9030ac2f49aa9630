"""Kills an HAProxy process that hangs, and limits the number of old workers.

It runs under HAProxy's supervisor and not in the router, which may be down or in another container.
"""

import os
import re
import socket
import time
from contextlib import suppress
from pathlib import Path

import psutil
import structlog

from tidelog.local.home.folder import HAPROXY, Home
from tidelog.shared.config import HAPROXY_CONFIGURATION, HAPROXY_MASTER_SOCKET

logger = structlog.get_logger(service="supervisor")

MAX_OLD_WORKERS = 8
_MIN_DRAIN_SECONDS = 10.0
"""How long an old worker may finish its requests, however many others there are."""
_TIMEOUT_SECONDS = 5.0
_ATTEMPTS = 2
"""More than one, since the first may time out only because the whole machine was suspended."""
_CHECK_SECONDS = 1.0


def watch(home: Home, supervisor: int, ready_file: Path | None) -> None:
    """The ready file is touched while HAProxy answers, or has no configuration to run yet."""
    os.chdir(home.router_directory)  # A socket's path must be short.
    watchdog = _Watchdog(home)
    while os.getppid() == supervisor:
        with suppress(psutil.NoSuchProcess, OSError):
            if watchdog.check() and ready_file:
                ready_file.touch()
        time.sleep(_CHECK_SECONDS)


def kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class _Watchdog:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._master: psutil.Process | None = None
        self._workers: list[psutil.Process] = []
        self._old_since: dict[psutil.Process, float] = {}

    def check(self) -> bool:
        """Returns whether HAProxy is healthy."""
        pid = self._home.pid(HAPROXY)
        if self._master and self._master.pid != pid:
            # Workers exit with their master, but one that hangs would keep the Services' ports.
            kill(self._workers)
        self._master = master = psutil.Process(pid) if pid else None
        if not Path(HAPROXY_CONFIGURATION).exists():
            return True
        if master is None:
            return False
        listing = _ask(master, "show proc")
        if listing is None:
            logger.warning("killing HAProxy, whose master does not answer", pid=master.pid)
            kill([*master.children(), master])
            return False
        pids = re.findall(r"^(\d+) +worker ", listing, re.MULTILINE)
        self._workers = [psutil.Process(int(each)) for each in pids]
        connections = {}
        for worker in self._workers:
            info = _ask(master, f"@!{worker.pid} show info")
            if info is None:
                # If it is the current worker, the master exits too, and is restarted.
                logger.warning("killing an HAProxy worker that does not answer", pid=worker.pid)
                kill([worker])
                return False
            if "\nStopping: 1\n" in info and (found := re.search(r"\nCurrConns: (\d+)", info)):
                connections[worker] = int(found[1])
        self._limit_old_workers(connections)
        return True

    def _limit_old_workers(self, connections: dict[psutil.Process, int]) -> None:
        """Stops those with the fewest connections, and among equals the oldest."""
        now = time.monotonic()
        since = self._old_since = {each: self._old_since.get(each, now) for each in connections}
        overdue = [each for each in connections if now - since[each] > _MIN_DRAIN_SECONDS]
        overdue.sort(key=lambda each: (connections[each], each.create_time()))
        for worker in overdue[:-MAX_OLD_WORKERS]:
            logger.warning(
                "stopping an old HAProxy worker, as there are too many",
                pid=worker.pid,
                connections=connections[worker],
            )
            worker.terminate()


def _ask(master: psutil.Process, command: str) -> str | None:
    """The reply, or None if none comes. Raises NoSuchProcess if the master has exited."""
    for _ in range(_ATTEMPTS):
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        # The master does not listen while it starts or reloads.
        while time.monotonic() < deadline:
            with suppress(OSError):
                return _request(command)
            if not master.is_running():
                raise psutil.NoSuchProcess(master.pid)
            time.sleep(0.1)
    return None


def _request(command: str) -> str:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_TIMEOUT_SECONDS)
        connection.connect(HAPROXY_MASTER_SOCKET)
        connection.sendall(f"{command}; quit\n".encode())
        reply = b""
        # HAProxy 3.0 does not close the connection if the worker has just exited.
        while b"Can't find the target PID" not in reply and (more := connection.recv(2**16)):
            reply += more
        return reply.decode(errors="replace")
