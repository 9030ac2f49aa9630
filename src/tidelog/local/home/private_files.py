"""Files that only their owner may read."""

import os
from pathlib import Path


def open_privately(path: str, flags: int) -> int:
    """An `opener` for `open`, which creates the file with mode 0600."""
    return os.open(path, flags, 0o600)


def write_privately(path: Path, data: bytes) -> None:
    """Replace the file atomically and durably, with mode 0600."""
    draft = path.with_name(f"{path.name}.new")
    with open(draft, "wb", opener=open_privately) as file:
        file.write(data)
        file.flush()
        os.fsync(file)
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
