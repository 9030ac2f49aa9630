"""Starting, watching and signalling a wrapper. wrapper.py describes the files that are used."""

import asyncio
import fcntl
import marshal
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import psutil

from tidelog.services.agent.process import wrapper
from tidelog.shared.model.base import Instant

_PYTHON_FLAGS = "-IS"


class StartInfo(NamedTuple):
    """A pid is 0 if it is not known."""

    time: Instant
    pid: int
    wrapper: int


def spawn(folder: Path, command: list[str], env: dict[str, str], directory: Path) -> str:
    """Start the wrapper, unless it has already been started. Returns its stderr."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        # The lock's holder is either starting this attempt, or briefly testing the lock.
        while not _try_lock(lock, fcntl.LOCK_EX) and not read_start_info(folder):
            time.sleep(0.005)
        if read_start_info(folder) or read(folder / "failed"):
            return ""
        return subprocess.run(
            [sys.executable, _PYTHON_FLAGS, wrapper.__file__, folder, str(lock.fileno())],
            input=marshal.dumps((command, env, str(directory))),
            capture_output=True,
            env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
            pass_fds=[lock.fileno()],
            start_new_session=True,
            check=False,
        ).stderr.decode(errors="replace")


def read(path: Path) -> str:
    """A power cut can leave any of the wrapper's files empty, cut short or full of zeros."""
    try:
        return path.read_text(errors="replace").replace("\0", "")
    except FileNotFoundError:
        return ""


def read_exit(folder: Path) -> tuple[Instant, int] | None:
    """When it ended, and its status, which is negative for a signal."""
    fields = re.fullmatch(r"([0-9]+\.[0-9]+) (-?[0-9]+)", read(folder / "exit"))
    return (float(fields[1]), int(fields[2])) if fields else None


def read_start_info(folder: Path) -> StartInfo | None:
    """None if the command was never run. A damaged file still shows that it was."""
    # The wrapper renames `starting` to `started`. Reading in that order cannot miss both.
    for path in (folder / "starting", folder / "started"):
        with suppress(FileNotFoundError):
            fields = re.fullmatch(rb"([0-9]+\.[0-9]+) ([0-9]+) ([0-9]+)", path.read_bytes())
            info = StartInfo(path.stat().st_mtime, 0, 0)
            if fields:
                info = StartInfo(float(fields[1]), int(fields[2]), int(fields[3]))
            if is_locked(folder) and not _is_wrapper(info.wrapper, folder):
                return _find_wrapper(folder) or info._replace(wrapper=0)
            return info
    return None


def _is_wrapper(pid: int, folder: Path) -> bool:
    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        return _PYTHON_FLAGS in process.cmdline() and folder.samefile(process.cwd())
    return False


def _find_wrapper(folder: Path) -> StartInfo | None:
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if _is_wrapper(pid, folder):
                process = psutil.Process(pid)
                first = min(process.children(), key=psutil.Process.create_time, default=None)
                return StartInfo(process.create_time(), first.pid if first else 0, pid)
    return None


def is_locked(folder: Path) -> bool:
    with suppress(FileNotFoundError), (folder / "lock").open() as lock:
        return not _try_lock(lock, fcntl.LOCK_SH)
    return False


def is_starting(folder: Path) -> bool:
    return is_locked(folder) and not (folder / "started").exists()


def _try_lock(lock: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def until_unlocked(folder: Path) -> None:
    """Wait for the wrapper to exit, even if a previous agent started it.

    Waiting for a file lock blocks, so it takes a thread: a daemon, which cannot delay shutdown.
    """
    loop, done = asyncio.get_running_loop(), asyncio.Event()

    def block() -> None:
        with suppress(OSError), (folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(done.set)

    while is_locked(folder):
        done.clear()
        threading.Thread(target=block, daemon=True).start()
        await done.wait()


def send_signal(folder: Path, number: int) -> None:
    """Signal the wrapper. While it holds the lock, its pid cannot have been reused."""
    if (start_info := read_start_info(folder)) and start_info.wrapper and is_locked(folder):
        with suppress(ProcessLookupError):
            os.kill(start_info.wrapper, number)
