"""Finding and measuring all the processes that descend from a pod's."""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

import psutil

from tidelog.services.agent.driver import Usage
from tidelog.services.agent.process.runs import Note

MARK = "TIDELOG_RUN"
"""A variable that every process of a run inherits, and by which a stray is known."""


class Census:
    """One scan serves all pods, and asks only new processes who their parents are."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[psutil.Process, int]] = {}
        self._children: dict[int, list[int]] = {}
        self._spent: dict[int, tuple[float, float]] = {}

    def measure(self, wrappers: Iterable[int]) -> dict[int, Usage]:
        """What each wrapper's descendants have used since the last call."""
        self._scan()
        before, self._spent, usage = self._spent, {}, {}
        for wrapper in wrappers:
            now, (seconds, memory) = time.monotonic(), self._total(wrapper)
            self._spent[wrapper] = (now, seconds)
            if wrapper in before:
                then, earlier = before[wrapper]
                usage[wrapper] = Usage(max(0, seconds - earlier) / (now - then), memory)
        return usage

    def own_memory(self, wrapper: int) -> int:
        """Slower, but it does not count twice the pages that forked workers share."""
        total = 0
        for process in self._below(wrapper):
            with suppress(psutil.Error):
                memory = process.memory_full_info()
                total += getattr(memory, "pss", memory.uss)
        return total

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

    def _below(self, pid: int) -> Iterator[psutil.Process]:
        line = list(self._children.get(pid, ()))
        for member in line:
            yield self._known[member][0]
            line.extend(child for child in self._children.get(member, ()) if child != pid)

    def _total(self, wrapper: int) -> tuple[float, int]:
        """A process that has ended lives on in the CPU time of whoever reaped it."""
        seconds, memory = 0.0, 0
        with suppress(psutil.Error, KeyError):
            seconds += sum(self._known[wrapper][0].cpu_times()[2:4])
        for process in self._below(wrapper):
            with suppress(psutil.Error):
                seconds += cpu_seconds(process)
                memory += process.memory_info().rss
        return seconds, memory


def cpu_seconds(process: psutil.Process) -> float:
    """Its own, and those of the children that it has reaped."""
    times = process.cpu_times()
    own: float = times.user + times.system
    if sys.platform == "linux":
        # Those come in ticks of 10 ms, and a tick a second is a tenth of a request of 100m.
        with suppress(OSError):
            own = time.clock_gettime(~process.pid << 3 | 2)  # As `clock_getcpuclockid` gives it.
    return own + times.children_user + times.children_system


def kill_strays(mark: str, note: Note) -> None:
    """End what a wrapper could not: it was killed, or the system let a daemon get away from it."""
    for _ in range(100):
        strays = [process for process in _processes() if _is_stray(process, mark, note)]
        if not strays:
            return
        for stray in strays:
            with suppress(psutil.Error):
                for process in (*stray.children(recursive=True), stray):
                    with suppress(psutil.Error):
                        process.kill()
        time.sleep(0.01)


def environment(note: Note | None, mark: str) -> dict[str, str]:
    """What a run was started with, if the system still shows it."""
    with suppress(psutil.Error, OSError):
        if note and (found := psutil.Process(note.pid).environ()).get(MARK) == mark:
            return found
    return {}


def _processes() -> Iterator[psutil.Process]:
    for pid in psutil.pids():
        with suppress(psutil.Error):
            yield psutil.Process(pid)


def _is_stray(process: psutil.Process, mark: str, note: Note) -> bool:
    try:
        if process.pid == os.getpid() or process.status() == psutil.STATUS_ZOMBIE:
            return False
        # A pid alone may be a stranger's by now. The system gives start times to about a second.
        if process.pid == note.pid and abs(process.create_time() - note.time) < 2:
            return True
        return process.environ().get(MARK) == mark
    except (psutil.Error, OSError):
        return False
