import gzip
import os
import stat
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, cast

import click

from tidelog.cli import options
from tidelog.cli.history_sources import history_client
from tidelog.cli.terminal import Failure, print_data, say


@click.command(cls=options.Verb)
@click.argument("path", metavar="FILE", type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--no-metrics", is_flag=True, help="Leave out the metric history.")
@options.output("json")
def export(path: str, *, no_metrics: bool, output: str | None) -> None:
    """Write the log and the metric history to a file.

    It is JSON lines, compressed if the name ends in .gz; - is standard output. It holds no
    Secret's values. Give it to other commands with --from.
    """
    import json

    from tidelog.services.replay.exports import is_trailer

    last = b""
    with destination(path, packs=path.endswith(".gz")) as file:
        for last in history_client(None).lines("export", {"metrics": not no_metrics}):
            file.write(last + b"\n")
        if not is_trailer(last):
            raise Failure("the gateway broke the export off. Try again.")
    lines = Counter(json.loads(last)["lines"])
    counts = {f"{kind}s": lines[kind] for kind in ("commit", "sample", "rollup")}
    if path == "-":
        return
    if output:
        print_data({"file": path, **counts}, output)
    else:
        say(f"Wrote {path}: {', '.join(f'{what} {number:,}' for what, number in counts.items())}.")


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
