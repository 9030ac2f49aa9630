"""Finding and measuring all the processes that descend from a pod's."""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

import psutil

from tidelog.services.agent.driver import Usage
from tidelog.services.agent.process import memory
from tidelog.services.agent.process.wrapper_control import StartInfo

MARKER_VARIABLE = "TIDELOG_RUN"
"""An environment variable that all of an attempt's processes inherit. It identifies orphans."""


class UsageSampler:
    """Measures process trees. One scan serves all pods, and parent pids are cached."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[psutil.Process, int]] = {}
        self._children: dict[int, list[int]] = {}
        self._spent: dict[int, tuple[float, float]] = {}

    def measure(self, wrappers: Iterable[int]) -> dict[int, Usage]:
        """What each wrapper's descendants have used since the last call."""
        self._scan()
        before, self._spent, usage = self._spent, {}, {}
        for wrapper in wrappers:
            now, seconds = time.monotonic(), self._cpu_seconds(wrapper)
            self._spent[wrapper] = (now, seconds)
            if wrapper in before:
                then, earlier = before[wrapper]
                usage[wrapper] = Usage(
                    max(0, seconds - earlier) / (now - then), self.memory(wrapper)
                )
        return usage

    def memory(self, wrapper: int) -> int:
        return memory.used_by(list(self._descendants(wrapper)))

    def _scan(self) -> None:
        pids = set(psutil.pids())
        self._known = {
            pid: (process, parent)
            for pid, (process, parent) in self._known.items()
            if pid in pids and (parent in pids or parent == 0)
        }
        for pid in pids - self._known.keys():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                self._known[pid] = (process, process.ppid())
        self._children = defaultdict(list)
        for pid, (_, parent) in self._known.items():
            self._children[parent].append(pid)

    def _descendants(self, pid: int) -> Iterator[psutil.Process]:
        line = list(self._children.get(pid, ()))
        for member in line:
            yield self._known[member][0]
            line.extend(child for child in self._children.get(member, ()) if child != pid)

    def _cpu_seconds(self, wrapper: int) -> float:
        """An exited process's CPU time is included in its reaper's."""
        seconds = 0.0
        with suppress(psutil.Error, KeyError):
            seconds += sum(self._known[wrapper][0].cpu_times()[2:4])
        for process in self._descendants(wrapper):
            with suppress(psutil.Error):
                seconds += cpu_seconds(process)
        return seconds


def cpu_seconds(process: psutil.Process) -> float:
    """The CPU time of a process, and of the children that it has reaped."""
    times = process.cpu_times()
    own: float = times.user + times.system
    if sys.platform == "linux":
        # cpu_times() has a resolution of 10 ms, which over a second is 10% of a request of 100m.
        # The process's CPU clock is exact.
        with suppress(OSError):
            own = time.clock_gettime(~process.pid << 3 | 2)  # As `clock_getcpuclockid` gives it.
    return own + times.children_user + times.children_system


def kill_orphans(marker: str, start_info: StartInfo) -> None:
    """Kill processes that are left because the wrapper was killed, or a daemon escaped from it."""
    for _ in range(100):
        orphans = [process for process in _processes() if _is_orphan(process, marker, start_info)]
        if not orphans:
            return
        for orphan in orphans:
            with suppress(psutil.Error):
                for process in (*orphan.children(recursive=True), orphan):
                    with suppress(psutil.Error):
                        process.kill()
        time.sleep(0.01)


def environment(start_info: StartInfo | None, marker: str) -> dict[str, str]:
    """The environment that an attempt was started with, if its process can still be read."""
    with suppress(psutil.Error, OSError):
        if (
            start_info
            and (found := psutil.Process(start_info.pid).environ()).get(MARKER_VARIABLE) == marker
        ):
            return found
    return {}


def _processes() -> Iterator[psutil.Process]:
    for pid in psutil.pids():
        with suppress(psutil.Error):
            yield psutil.Process(pid)


def _is_orphan(process: psutil.Process, marker: str, start_info: StartInfo) -> bool:
    try:
        if process.pid == os.getpid() or process.status() == psutil.STATUS_ZOMBIE:
            return False
        # The pid may have been reused, so compare start times too. They are exact to about a
        # second.
        if process.pid == start_info.pid and abs(process.create_time() - start_info.time) < 2:
            return True
        return process.environ().get(MARKER_VARIABLE) == marker
    except (psutil.Error, OSError):
        return False
