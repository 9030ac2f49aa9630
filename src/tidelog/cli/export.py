import gzip
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

import click

from tidelog.cli import options
from tidelog.cli.sources import history_client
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
    try:
        with _destination(path) as file:
            for last in history_client(None).lines("export", {"metrics": not no_metrics}):
                file.write(last + b"\n")
            if not is_trailer(last):
                raise Failure("the gateway broke the export off. Try again.")
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Failure(f"{path} cannot be written: {error.strerror}.") from None
    lines = Counter(json.loads(last)["lines"])
    counts = {f"{kind}s": lines[kind] for kind in ("commit", "sample", "rollup")}
    if path == "-":
        return
    if output:
        print_data({"file": path, **counts}, output)
    else:
        say(f"Wrote {path}: {', '.join(f'{what} {number:,}' for what, number in counts.items())}.")


@contextmanager
def _destination(name: str) -> Iterator[IO[bytes] | gzip.GzipFile]:
    """A file is replaced whole or not at all, and only its owner can read it."""
    path = Path(name)
    if name == "-" or (path.exists() and not path.is_file()):
        with click.open_file(name, "wb") as stream:
            yield stream
        return
    path = path.resolve()
    descriptor, draft = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            packs = name.endswith(".gz")
            with gzip.GzipFile("", "wb", 6, file) if packs else nullcontext(file) as writer:
                yield writer
            file.flush()
            os.fsync(file)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
