"""Files that only their owner may read."""

import os
from pathlib import Path


def open_privately(path: str, flags: int) -> int:
    """An opener, for `open`."""
    return os.open(path, flags, 0o600)


def write_privately(path: Path, data: bytes) -> None:
    """A reader, or a crash, sees all of the old file or all of the new."""
    draft = path.with_name(f"{path.name}.new")
    with open(draft, "wb", opener=open_privately) as file:
        file.write(data)
        file.flush()
        os.fsync(file)
    draft.replace(path)
