"""The agent's side of a run's folder, which the wrapper's opening lines describe."""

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


class Note(NamedTuple):
    time: Instant
    pid: int
    wrapper: int


def spawn(folder: Path, command: list[str], env: dict[str, str], directory: Path) -> str:
    """Start the wrapper, unless somebody has. Returns whatever it had to complain of."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        # Whoever has the lock is starting the run, or else only looking.
        while not _take(lock, fcntl.LOCK_EX) and not read_note(folder):
            time.sleep(0.005)
        if read_note(folder) or read(folder / "failed"):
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


def read_note(folder: Path) -> Note | None:
    # In the order of the rename, so that it cannot slip between the two.
    facts = (read(folder / "starting") or read(folder / "started")).split()
    return Note(float(facts[0]), int(facts[1]), int(facts[2])) if facts else None


def is_held(folder: Path) -> bool:
    with suppress(FileNotFoundError), (folder / "lock").open() as lock:
        return not _take(lock, fcntl.LOCK_SH)
    return False


def _take(lock: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def released(folder: Path) -> None:
    """Return the moment that the wrapper ends, whoever started it.

    A lock can only be waited for by blocking. The thread is a daemon, to hold up no shutdown.
    """
    loop, done = asyncio.get_running_loop(), asyncio.Event()

    def block() -> None:
        with suppress(OSError), (folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(done.set)

    while is_held(folder):
        done.clear()
        threading.Thread(target=block, daemon=True).start()
        await done.wait()


def order(folder: Path, number: int) -> None:
    """Signal the wrapper. While it holds the lock, its pid is its own."""
    if (note := read_note(folder)) and is_held(folder):
        with suppress(ProcessLookupError):
            os.kill(note.wrapper, number)
