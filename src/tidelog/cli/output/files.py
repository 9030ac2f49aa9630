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
def destination(name: str, *, compress: bool) -> Iterator[IO[bytes]]:
    """Open a file that only its owner can read, and that is replaced atomically. `-` is stdout."""
    path = Path(name)
    try:
        is_stream = name == "-" or (path.exists() and not path.is_file())
        with click.open_file(name, "wb") if is_stream else _atomic_file(path.resolve()) as file:
            # Standard output may be redirected to a file, which must be private too.
            with suppress(OSError):
                if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    os.fchmod(file.fileno(), 0o600)
            with gzip.GzipFile("", "wb", 6, file) if compress else nullcontext(file) as writer:
                yield cast("IO[bytes]", writer)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Failure(f"{name} cannot be written: {error.strerror}.") from None


@contextmanager
def _atomic_file(path: Path) -> Iterator[IO[bytes]]:
    descriptor, temporary = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(file)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
