from pathlib import Path

import click

from tidelog.cli import arguments, options
from tidelog.cli.api.file_selections import selections
from tidelog.cli.api.history_sources import client_for
from tidelog.cli.output.tables import nothing_found
from tidelog.cli.subcommands.metrics import VerbWithMetrics
from tidelog.cli.terminal import print_data, print_rows, say


@click.command(cls=VerbWithMetrics)
@options.resources("KIND [NAME...]")
@options.files(required=False)
@options.selector
@options.all_namespaces
@options.at
@options.export
@options.target
@options.namespace_unless_named
@options.output("json")
def describe(
    *,
    words: tuple[str, ...],
    paths: tuple[str, ...],
    selector: str | None,
    all_namespaces: bool,
    at: str | None,
    export: Path | None,
    target: str | None,
    namespace: str | None,
    output: str | None,
) -> None:
    """Show resources in detail, with their recent events.

    `describe metric NAME` draws a chart of a metric.

    \b
    Examples:
      tidelog describe deploy web
      tidelog describe asg/workers --at 10m
    """
    client = client_for(at, export)
    query = {
        "selector": selector,
        "allNamespaces": all_namespaces,
        "at": at,
        "target": target,
        "namespace": namespace,
    }
    wanted = selections(client, words, paths, query | {"view": "detail" if output else "page"})
    items = [item for each in wanted for item in client.get("resources", each)["items"]]
    if output:
        single = arguments.is_single([term for each in wanted for term in each["resource"]])
        print_data(items[0] if single else {"items": items}, output)
        return
    if not items:
        nothing_found(client, query)
    for number, page in enumerate(items):
        if number:
            say()
            say()
        print_rows(page["lines"], gap=2)
