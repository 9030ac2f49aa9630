"""A process tree's memory, counted as a container's cgroup counts it toward its limit.

Pages that the processes share count once. Pages of mapped files do not count, as the kernel takes
them back before it kills anything.
"""

import ctypes
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_PROPORTIONAL = re.compile(rb"^Pss_(?:Anon|Shmem):\s+(\d+) kB", re.MULTILINE)
_RESIDENT = re.compile(rb"^Rss(?:Anon|Shmem):\s+(\d+) kB", re.MULTILINE)


def used_by(processes: Sequence[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += _share_of(process, alone=len(processes) == 1)
    return total


def _share_of(process: psutil.Process, *, alone: bool) -> int:
    if sys.platform == "darwin":
        return _footprint(process.pid) or process.memory_info().rss
    # Proportional figures take a walk of the page tables, which a process with nobody to share
    # with is spared. They cannot be read for a setuid program, or before Linux 5.3.
    proportional = 0 if alone else _sum(process.pid, "smaps_rollup", _PROPORTIONAL)
    return proportional or _sum(process.pid, "status", _RESIDENT) or process.memory_info().rss


def _sum(pid: int, file: str, lines: re.Pattern[bytes]) -> int:
    with suppress(OSError):
        return 1024 * sum(map(int, lines.findall(Path(f"/proc/{pid}/{file}").read_bytes())))
    return 0


def _footprint(pid: int) -> int:
    """What Activity Monitor shows on macOS. Unlike `memory_full_info`, it needs no root."""
    usage = (ctypes.c_uint64 * 12)()  # struct rusage_info_v0
    failed = ctypes.CDLL(None).proc_pid_rusage(pid, 0, usage)
    return 0 if failed else int(usage[9])  # ri_phys_footprint
