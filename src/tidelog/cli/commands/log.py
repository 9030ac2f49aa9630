import time
from datetime import UTC, datetime
from pathlib import Path

import click

from tidelog.cli import options
from tidelog.cli.api.event_log import read_log
from tidelog.cli.api.history_sources import client_for, history_client
from tidelog.cli.output.diffs import placed
from tidelog.cli.terminal import print_json_line, say
from tidelog.services.replay.when import parse_when


def _fixed(text: str | None) -> int | str | None:
    """An age becomes a time, so that it means the same if the stream has to be resumed."""
    when = None if text is None else parse_when(text, time.time())
    return datetime.fromtimestamp(when, UTC).isoformat() if isinstance(when, float) else when


@click.command(cls=options.Verb)
@options.resources("[KIND/NAME]")
@click.option("--since", metavar="WHEN", callback=options.check_when, help="From this moment on.")
@click.option("--until", metavar="WHEN", callback=options.check_when, help="Up to this moment.")
@click.option(
    "--type", "types", multiple=True, metavar="TYPE", help="Such as Scaled. May be repeated."
)
@click.option(
    "--service",
    "services",
    multiple=True,
    metavar="NAME",
    help="Such as policy, or agent.HOST. May be repeated.",
)
@click.option("-f", "--follow", is_flag=True, help="Keep printing events as they come.")
@options.export
@options.target
@click.option("-n", "--namespace", help="The resource's namespace, or the only one to show.")
@options.output("json")
def log(
    *,
    words: tuple[str, ...],
    since: str | None,
    until: str | None,
    types: tuple[str, ...],
    services: tuple[str, ...],
    follow: bool,
    export: Path | None,
    target: str | None,
    namespace: str | None,
    output: str | None,
) -> None:
    """Print the event log, oldest first.

    WHEN is a log position (1234), an RFC 3339 time, or an age (10m).
    """
    query = {
        "resource": options.terms(words) if words else None,
        "namespace": namespace,
        "allNamespaces": not words and not namespace,
        "target": target,
        "since": since if export else _fixed(since),
        "until": until if export else _fixed(until),
        "type": [name for listed in types for name in listed.split(",")],
        "service": [name for listed in services for name in listed.split(",")],
        "follow": follow,
    }
    client = client_for(None, export, watch=True) if follow else history_client(export)
    for event in read_log(client, query):
        if output:
            print_json_line(event)
        else:
            say(
                f"{event['position']:>5}  {event['time']}  {event['type']:<16}  "
                f"{placed(event)}: {event['message']}"
            )
