"""Writing the file of an export or a backup."""

import gzip
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, cast

import click

from tidelog.cli.terminal import Failure


@contextmanager
def destination(name: str, *, packs: bool) -> Iterator[IO[bytes]]:
    """A file is replaced whole or not at all, and only its owner can read it."""
    path = Path(name)
    try:
        is_stream = name == "-" or (path.exists() and not path.is_file())
        with click.open_file(name, "wb") if is_stream else _draft_of(path.resolve()) as file:
            # The shell may have opened a file for standard output.
            with suppress(OSError):
                if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    os.fchmod(file.fileno(), 0o600)
            with gzip.GzipFile("", "wb", 6, file) if packs else nullcontext(file) as writer:
                yield cast("IO[bytes]", writer)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Failure(f"{name} cannot be written: {error.strerror}.") from None


@contextmanager
def _draft_of(path: Path) -> Iterator[IO[bytes]]:
    descriptor, draft = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(file)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
