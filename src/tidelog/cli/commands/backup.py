import os
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import click

from tidelog.cli import options
from tidelog.cli.commands.export import destination
from tidelog.cli.terminal import Failure, print_data, say
from tidelog.local.home.folder import Home, NoHome
from tidelog.shared.model.common.formatting import count

T = TypeVar("T")


@click.command(cls=options.Verb)
@click.argument("path", metavar="FILE", type=click.Path(dir_okay=False, allow_dash=True))
@options.output("json")
def backup(path: str, output: str | None) -> None:
    """Write all that a restore needs to a file.

    That is the log, the metric history, Secrets' values and the credentials, so only its owner can
    read the file. Tidelog may be running or stopped. - is standard output.
    """
    from tidelog.local.backup.save_and_restore import back_up

    if path == "-" and sys.stdout.isatty():
        raise click.UsageError("a backup is not text. Name a file, or redirect it.")
    with destination(path, packs=False) as file:
        counts = on_nats(back_up(file, named_nats()))
    if path == "-":
        return
    if output:
        print_data({"file": path, **counts}, output)
    else:
        say(f"Wrote {path}: {in_words(counts)}. It is not encrypted, so keep it safe.")


def named_nats() -> str | None:
    """These two verbs go past the API, so they must not be mistaken for another Tidelog's."""
    nats_url, api_url = (os.environ.get(f"TIDELOG_{name}_URL") for name in ("NATS", "API"))
    if nats_url or not api_url:
        return nats_url or None
    with suppress(NoHome):
        if Home.open().api_url == api_url.rstrip("/"):
            return None
    raise Failure(
        "TIDELOG_API_URL names another Tidelog, and the API gives out no Secret. "
        "Run this where that Tidelog is, or unset the variable."
    )


def on_nats(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    from nats.js.errors import APIError

    from tidelog.local.home.logs import log_only_errors
    from tidelog.shared.backend.connection import ConnectionEnded
    from tidelog.shared.backend.interface import Unavailable

    log_only_errors()
    try:
        return asyncio.run(work)
    except (Unavailable, ConnectionEnded) as error:
        raise Failure(f"{error}.") from None
    except APIError as error:
        raise Failure(f"NATS refuses: {error.description}.") from None


def in_words(counts: dict[str, int]) -> str:
    return (
        f"{count(counts['commits'], 'commit')}, {count(counts['secrets'], 'Secret')} and "
        f"{count(counts['metricRecords'], 'record')} of metric history"
    )
