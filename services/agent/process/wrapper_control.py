"""Starting, watching and signalling a wrapper. wrapper.py describes the files that are used."""

import asyncio
import fcntl
import marshal
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from tidelog.services.agent.process import wrapper
from tidelog.shared.model.base import Instant


class StartInfo(NamedTuple):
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
            [sys.executable, "-IS", wrapper.__file__, folder, str(lock.fileno())],
            input=marshal.dumps((command, env, str(directory))),
            capture_output=True,
            env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
            pass_fds=[lock.fileno()],
            start_new_session=True,
            check=False,
        ).stderr.decode(errors="replace")


def read(path: Path) -> str:
    try:
        return path.read_text()
    except FileNotFoundError:
        return ""


def read_start_info(folder: Path) -> StartInfo | None:
    # The wrapper renames `starting` to `started`. Reading in that order cannot miss both.
    fields = (read(folder / "starting") or read(folder / "started")).split()
    return StartInfo(float(fields[0]), int(fields[1]), int(fields[2])) if fields else None


def is_locked(folder: Path) -> bool:
    with suppress(FileNotFoundError), (folder / "lock").open() as lock:
        return not _try_lock(lock, fcntl.LOCK_SH)
    return False


def is_starting(folder: Path) -> bool:
    return is_locked(folder) and not read(folder / "started")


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
    if (start_info := read_start_info(folder)) and is_locked(folder):
        with suppress(ProcessLookupError):
            os.kill(start_info.wrapper, number)
