from collections.abc import Iterator
from pathlib import Path

import click

from tidelog.cli import options
from tidelog.cli.api.event_log import read_log
from tidelog.cli.api.history_sources import client_for
from tidelog.cli.client import Client, Json
from tidelog.cli.output.tables import Listing, activity_row, event_row, nothing_found
from tidelog.cli.subcommands.metrics import VerbWithMetrics
from tidelog.cli.terminal import print_data, print_json_line, say

_DATA_FORMATS = ("json", "yaml")


class _Get(VerbWithMetrics):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        # The model is slow to import, so only --help loads it.
        from tidelog.shared.model.kinds import KINDS

        rows = [(kind.plural, ", ".join(kind.short_names)) for kind in KINDS.values()]
        in_all = [kind.plural for kind in KINDS.values() if kind.rank_in_all is not None]
        with formatter.section("Kinds, and their short names"):
            formatter.write_dl([*rows, ("all", f"Stands for {', '.join(in_all)}.")])


@click.command(cls=_Get)
@options.resources("KIND[,KIND] [NAME...]")
@options.selector
@options.all_namespaces
@click.option("-w", "--watch", is_flag=True, help="Watch for changes after listing.")
@click.option("--show-labels", is_flag=True, help="Add a column of labels.")
@click.option("--no-headers", is_flag=True, help="Don't print column headers.")
@click.option("--ignore-not-found", is_flag=True, help="Don't fail if a resource does not exist.")
@options.at
@options.export
@options.target
@options.namespace
@options.output("wide", "yaml", "json", "name")
def get(
    *,
    words: tuple[str, ...],
    selector: str | None,
    all_namespaces: bool,
    watch: bool,
    show_labels: bool,
    no_headers: bool,
    ignore_not_found: bool,
    at: str | None,
    export: Path | None,
    target: str | None,
    namespace: str | None,
    output: str | None,
) -> None:
    """List resources.

    KIND is one of the kinds below. You can also get `events [KIND/NAME]`, `metrics [NAME]`, and a
    group's scaling `activities [GROUP]`.

    \b
    Examples:
      tidelog get pods -l app=web -o wide
      tidelog get deploy web -o yaml
      tidelog get asg --at 10m
    """
    query: Json = {
        "selector": selector,
        "allNamespaces": all_namespaces,
        "namespace": namespace,
        "at": at,
        "target": target,
        "ignoreNotFound": ignore_not_found,
    }
    listing = Listing(output, all_namespaces, show_labels, headers=not no_headers)
    client = client_for(at, export, watch=watch)
    word = words[0].lower() if words else ""
    if word in {"events", "event", "ev"}:
        _events(client, words[1:], query, listing, watch=watch)
    elif word in {"activities", "activity"}:
        _activities(client, words[1:], query, listing, watch=watch)
    else:
        _resources(client, options.terms(words), query, listing, watch=watch)


def _resources(
    client: Client, terms: list[str], query: Json, listing: Listing, *, watch: bool
) -> None:
    output = listing.output
    query |= {"resource": terms, "view": "object" if output in _DATA_FORMATS else "row"}
    listing.prefixed = "all" in terms or len({term.partition("/")[0] for term in terms}) > 1
    if watch:
        for items in _changes(client, query):
            _print_updates(items, listing)
        return
    items = client.get("resources", query)["items"]
    if output in _DATA_FORMATS and options.is_single(terms):
        for item in items:
            print_data(item, output)
    elif output in _DATA_FORMATS:
        print_data({"apiVersion": "v1", "kind": "List", "items": items}, output)
    elif items or query["ignoreNotFound"] or output == "name":
        listing.add(items)
    else:
        nothing_found(query)


def _changes(client: Client, query: Json) -> Iterator[list[Json]]:
    """Yield only the items that changed. After a reconnect, the gateway resends the full list."""
    shown: dict[str, Json] = {}
    for batch in client.stream("resources", lambda: query | {"watch": True}, retry_forever=True):
        # A resource that is deleted during the watch must not make a reconnect fail.
        query["ignoreNotFound"] = True
        present = {_uid(item): item for item in batch["items"]}
        changed = [
            i for uid, i in present.items() if _without_age(i) != _without_age(shown.get(uid, {}))
        ]
        gone = batch["gone"]
        if batch["whole"]:
            gone = [item for uid, item in shown.items() if uid not in present]
        shown |= present
        for item in gone:
            shown.pop(_uid(item), None)
        yield changed + [_as_deleted(item) for item in gone]


def _uid(item: Json) -> str:
    return str(item.get("metadata", item)["uid"])


def _without_age(item: Json) -> Json:
    return item | {"cells": item.get("cells", {}) | {"AGE": ""}}


def _as_deleted(item: Json) -> Json:
    if "STATUS" in item.get("cells", ()):
        return item | {"cells": item["cells"] | {"STATUS": "Deleted"}}
    return item if "cells" in item else item | {"deleted": True}


def _print_updates(items: list[Json], listing: Listing) -> None:
    if listing.output not in _DATA_FORMATS:
        listing.add(items)
        return
    for item in items:
        if listing.output == "json":
            print_json_line(item)
        else:
            say("---")
            print_data(item, "yaml")


def _events(
    client: Client, words: tuple[str, ...], query: Json, listing: Listing, *, watch: bool
) -> None:
    if listing.output == "name" or (query["selector"] and (watch or not words)):
        raise click.UsageError("Events have neither names nor labels.")
    as_data = listing.output in _DATA_FORMATS
    query |= {"resource": options.terms(words) if words else None}
    answer = client.get("events", query)
    events = answer["items"]
    if as_data and not watch:
        print_data({"items": events}, listing.output or "")
        return
    _print_updates(events if as_data else [event_row(e, answer["time"]) for e in events], listing)
    if watch:
        for event in read_log(client, query | {"follow": True}, after=answer["position"]):
            _print_updates([event if as_data else event_row(event, event["time"])], listing)
    elif not events:
        nothing_found(query, "events")


def _activities(
    client: Client, words: tuple[str, ...], query: Json, listing: Listing, *, watch: bool
) -> None:
    if watch or listing.output == "name":
        raise click.UsageError("Activities support neither -o name nor -w. Use `tidelog log -f`.")
    query |= {"resource": options.named(words, "asg") if words else "asg"}
    answer = client.get("activities", query)
    items = answer["items"]
    if listing.output in _DATA_FORMATS:
        print_data({"items": items}, listing.output)
    elif items:
        listing.add([activity_row(item, answer["time"]) for item in items])
    else:
        nothing_found(query, "activities")
