"""File locks, for mutual exclusion and for finding a process's pid.

A pid file outlives its process, and the pid may be reused. With a lock, the kernel reports the
current holder, and releases the lock however the holder exits.
"""

import fcntl
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# C's `struct flock`, whose field order differs between Linux and macOS.
_LAYOUT, _FIELDS = (
    ("hhqqi4x", ("type", "whence", "start", "length", "pid"))
    if sys.platform == "linux"
    else ("qqihh8x", ("start", "length", "pid", "type", "whence"))
)


@contextmanager
def exclusively(directory: Path) -> Iterator[None]:
    """Wait until no other process is in such a block for this directory."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def claim(path: Path) -> None:
    """Hold a lock until this process ends. It lasts through an exec, and no child inherits it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.set_inheritable(descriptor, True)  # noqa: FBT003


def holder(path: Path) -> int | None:
    """The pid that holds a lock. The holder must not call this: closing the file releases it."""
    query = struct.pack(_LAYOUT, *(fcntl.F_WRLCK if f == "type" else 0 for f in _FIELDS))
    try:
        with path.open("rb") as file:
            answer = fcntl.fcntl(file, fcntl.F_GETLK, query)
    except FileNotFoundError:
        return None
    lock = dict(zip(_FIELDS, struct.unpack(_LAYOUT, answer), strict=True))
    # A holder in another container has no pid here, and shows as 0.
    return lock["pid"] if lock["type"] != fcntl.F_UNLCK and lock["pid"] > 0 else None
