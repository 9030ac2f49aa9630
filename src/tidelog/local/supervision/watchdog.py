"""Killing a process that has hung, so that it is restarted like one that died."""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import RawValue, get_context

import psutil

from tidelog.shared.runtime.liveness import CHECK_SECONDS, Activity, Liveness

Probe = Callable[[], bool]
"""Whether a process answers. It must return within a second, and be picklable."""

HUNG = "was killed, as it had hung"


class Stuck(Exception):
    """Raised by a probe that knows that only a restart will help."""


class Heartbeat:
    """A flag in shared memory, which a process sets and its watchdog clears."""

    def __init__(self) -> None:
        self._flag = RawValue("b", 0)

    def beat(self) -> None:
        self._flag.value = 1

    def probe(self) -> bool:
        heard = bool(self._flag.value)
        if heard:
            self._flag.value = 0
        return heard


class Watchdog:
    def __init__(self, pid: int, probe: Probe) -> None:
        self.killed = False
        self._pid = pid
        self._probe = probe
        self._liveness = Liveness()
        self._checked_at = time.monotonic()

    def check(self) -> None:
        """Probe the process if a check is due, and kill it if it has hung."""
        if time.monotonic() - self._checked_at < CHECK_SECONDS:
            return
        self._checked_at = time.monotonic()
        with suppress(psutil.Error):
            if self._has_hung(process := psutil.Process(self._pid)):
                self.killed = True
                process.kill()

    def _has_hung(self, process: psutil.Process) -> bool:
        try:
            answered = self._probe()
        except Stuck:
            return True
        activity = Activity(sum(process.cpu_times()[:2]), not answered and _waits_for_disk(process))
        return self._liveness.has_hung(activity, answered=answered)


def _waits_for_disk(process: psutil.Process) -> bool:
    """Whether any thread waits for a disk. Only Linux tells."""
    return sys.platform == "linux" and any(
        psutil.Process(thread.id).status() == psutil.STATUS_DISK_SLEEP
        for thread in process.threads()
    )


def watch_this_process(name: str, probe: Probe) -> None:
    """Start a child that kills this process if it hangs. For Docker or systemd to restart it."""
    context = get_context("fork") if sys.platform == "linux" else get_context("spawn")
    context.Process(target=_watch_parent, args=(name, os.getpid(), probe), daemon=True).start()


def _watch_parent(name: str, parent: int, probe: Probe) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    watchdog = Watchdog(parent, probe)
    while os.getppid() == parent and not watchdog.killed:
        watchdog.check()
        time.sleep(CHECK_SECONDS / 4)
    if watchdog.killed:
        sys.exit(f"{name} {HUNG}.")
