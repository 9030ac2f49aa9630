"""The position that a home's log is known to have reached, kept outside NATS's store."""

from pathlib import Path

from tidelog.local.home.private_files import write_privately


def read(file: Path | None) -> int:
    """0 if the file is missing or damaged. The agent writes it again."""
    try:
        return int(file.read_bytes()) if file else 0
    except (OSError, ValueError):
        return 0


def write(file: Path, position: int) -> None:
    write_privately(file, b"%d\n" % position)


def forget(file: Path | None) -> None:
    if file:
        file.unlink(missing_ok=True)
