from pathlib import Path

import click

from tidelog.cli import options
from tidelog.cli.api.history_sources import client_for
from tidelog.cli.output.tables import nothing_found
from tidelog.cli.subcommands.metrics import VerbWithMetrics
from tidelog.cli.terminal import print_data, print_rows, say


@click.command(cls=VerbWithMetrics)
@options.resources("KIND [NAME...]")
@options.selector
@options.all_namespaces
@options.at
@options.export
@options.target
@options.namespace
@options.output("json")
def describe(
    *,
    words: tuple[str, ...],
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
    terms, client = options.terms(words), client_for(at, export)
    query = {
        "resource": terms,
        "selector": selector,
        "allNamespaces": all_namespaces,
        "at": at,
        "target": target,
        "namespace": namespace,
    }
    if output:
        items = client.get("resources", query | {"view": "detail"})["items"]
        print_data(items[0] if options.is_single(terms) else {"items": items}, output)
        return
    pages = client.get("resources", query | {"view": "page"})["items"]
    if not pages:
        nothing_found(query)
    for number, page in enumerate(pages):
        if number:
            say()
            say()
        print_rows(page["lines"], gap=2)
