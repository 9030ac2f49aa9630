import time
from datetime import UTC, datetime
from pathlib import Path

import click

from tidelog.cli import arguments, options
from tidelog.cli.api.event_log import read_log
from tidelog.cli.api.history_sources import client_for, history_client
from tidelog.cli.output.diffs import qualified_name
from tidelog.cli.terminal import print_json_line, say
from tidelog.services.replay.when import parse_when


def _absolute(text: str | None) -> int | str | None:
    """Turn an age into a time, so that it does not shift if the stream reconnects."""
    when = None if text is None else parse_when(text, time.time())
    return datetime.fromtimestamp(when, UTC).isoformat() if isinstance(when, float) else when


@click.command(cls=options.Verb)
@options.resources("[KIND/NAME]")
@click.option(
    "--since", metavar="WHEN", callback=options.check_when, help="Only events from this point on."
)
@click.option(
    "--until", metavar="WHEN", callback=options.check_when, help="Only events up to this point."
)
@click.option(
    "--type",
    "types",
    multiple=True,
    metavar="TYPE",
    help="Only events of this type, such as Scaled. May be repeated.",
)
@click.option(
    "--service",
    "services",
    multiple=True,
    metavar="NAME",
    help="Only events from this Tidelog service, such as policy or agent.HOST. May be repeated.",
)
@click.option("-f", "--follow", is_flag=True, help="Stream new events.")
@options.export
@options.target
@options.namespace_or("all, or `default` if a resource is named")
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

    WHEN is a log position (1234), an RFC 3339 time, or an age (10m). For a pod's output, use
    `tidelog logs`.

    \b
    Examples:
      tidelog log deploy/web --since 1h
      tidelog log --type Scaled -f
    """
    query = {
        "resource": arguments.terms(words) if words else None,
        "namespace": namespace,
        "allNamespaces": not words and not namespace,
        "target": target,
        "since": since if export else _absolute(since),
        "until": until if export else _absolute(until),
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
                f"{qualified_name(event)}: {event['message']}"
            )
