import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click

from tidelog.cli import arguments, options
from tidelog.cli.api.event_log import read_log
from tidelog.cli.api.field_selectors import FieldSelector, as_kubernetes_event, field_selector
from tidelog.cli.api.file_selections import selections
from tidelog.cli.api.history_sources import client_for
from tidelog.cli.client import Client, Json, Refusal
from tidelog.cli.output.formats import ColumnPrinter, JsonPathPrinter, Printer, printer_for
from tidelog.cli.output.sorting import sorter
from tidelog.cli.output.tables import Listing, activity_row, event_row, nothing_found
from tidelog.cli.subcommands.metrics import VerbWithMetrics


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
@options.files(required=False)
@options.selector
@field_selector
@click.option("--sort-by", metavar="JSONPATH", help="Sort by a field, such as .metadata.name.")
@options.all_namespaces
@click.option("-w", "--watch", is_flag=True, help="Watch for changes after listing.")
@click.option("--show-labels", is_flag=True, help="Add a column of labels.")
@click.option(
    "-L", "--label-columns", multiple=True, metavar="KEY", help="Add a column for this label."
)
@click.option("--show-kind", is_flag=True, help="Print names as kind/name.")
@click.option("--no-headers", is_flag=True, help="Don't print column headers.")
@click.option("--ignore-not-found", is_flag=True, help="Don't fail if a resource does not exist.")
@options.at
@options.export
@options.target
@options.namespace_unless_named
@click.option(
    "-o",
    "--output",
    metavar="FORMAT",
    help="wide, yaml, json, name, jsonpath=TEMPLATE or custom-columns=TITLE:PATH,...",
)
def get(
    *,
    words: tuple[str, ...],
    paths: tuple[str, ...],
    selector: str | None,
    fields: FieldSelector,
    sort_by: str | None,
    label_columns: tuple[str, ...],
    show_kind: bool,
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
    group's scaling `activities [GROUP]`. `releases [STACK]` looks in every namespace.

    \b
    Examples:
      tidelog get pods -l app=web -o wide
      tidelog get deploy web -o yaml
      tidelog get pods -o jsonpath='{.items[*].metadata.name}'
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
    columns = [key for listed in label_columns for key in listed.split(",")]
    view = _View(
        Listing(output, all_namespaces, show_labels, not no_headers, show_kind, columns),
        printer_for(output, headers=not no_headers),
        fields,
        sorter(sort_by),
        needs_objects=bool(fields or sort_by),
        watch=watch,
    )
    client = client_for(at, export, watch=watch)
    word = words[0].lower() if words and not paths else ""
    if word in {"events", "event", "ev"}:
        _events(client, words[1:], query, view)
    elif word in {"activities", "activity"}:
        _activities(client, words[1:], query, view)
    elif word in {"releases", "release"} and not re.search(r"\.v[0-9]+$", words[-1]):
        _releases(client, words[1:], query, view)
    else:
        _resources(client, selections(client, words, paths, query), view)


@dataclass(frozen=True)
class _View:
    """Which items to show, and how. To be selected or sorted, an item needs its `object`."""

    listing: Listing
    printer: Printer | None
    fields: FieldSelector
    sort: Callable[[Iterable[Json]], list[Json]]
    needs_objects: bool
    watch: bool

    def choose(self, items: list[Json]) -> list[Json]:
        if not self.needs_objects:
            return items
        chosen = self.sort(item for item in items if self.fields.matches(item["object"]))
        return [self.for_printing(item) for item in chosen]

    def for_printing(self, item: Json) -> Json:
        if not self.needs_objects:
            return item
        if self.printer and "cells" in item:
            return dict(item["object"])
        return {key: value for key, value in item.items() if key != "object"}

    def print_updates(self, items: list[Json]) -> None:
        if not self.printer:
            self.listing.add(items)
            return
        for item in items:
            self.printer.print_update(item)


def _releases(client: Client, stacks: tuple[str, ...], query: Json, view: _View) -> None:
    """A Compose project has a namespace of its own, so without -n this looks in all of them."""
    if stacks:
        by_stack = f"tidelog.io/stack in ({','.join(stacks)})"
        query["selector"] = ",".join(filter(None, (query["selector"], by_stack)))
    if not (query["namespace"] or query["allNamespaces"]):
        with suppress(Refusal):  # The token is for one namespace, which is then the default.
            found = client.get("releases", {"allNamespaces": True, "at": query["at"]})["items"]
            wanted = (each for each in found if not stacks or each["stack"] in stacks)
            view.listing.namespaces = len({each["namespace"] for each in wanted}) > 1
            query["allNamespaces"] = True
    _resources(client, [query | {"resource": ["releases"]}], view)


def _resources(client: Client, queries: list[Json], view: _View) -> None:
    listing, printer = view.listing, view.printer
    form = "both" if view.needs_objects else "object" if printer else "row"
    queries = [each | {"view": form} for each in queries]
    terms = [term for each in queries for term in each["resource"]]
    listing.prefixed |= "all" in terms or len({term.partition("/")[0] for term in terms}) > 1
    if view.watch:
        if len(queries) != 1:
            raise click.UsageError("-w cannot watch all that these files have. Name the kinds.")
        for items in _changes(client, queries[0], view):
            view.print_updates(items)
        return
    items = view.choose([i for each in queries for i in client.get("resources", each)["items"]])
    if printer and arguments.is_single(terms):
        for item in items:
            printer.print(item, [item])
    elif printer:
        printer.print({"apiVersion": "v1", "kind": "List", "items": items}, items)
    elif items or not queries or queries[0]["ignoreNotFound"] or listing.output == "name":
        listing.add(items)
    else:
        nothing_found(client, queries[0])


def _changes(client: Client, query: Json, view: _View) -> Iterator[list[Json]]:
    """Yield only the items that changed. After a reconnect, the gateway resends the full list."""
    shown: dict[str, Json] = {}
    for batch in client.stream("resources", lambda: query | {"watch": True}, retry_forever=True):
        # A resource that is deleted during the watch must not make a reconnect fail.
        query["ignoreNotFound"] = True
        sent = {_uid(item): view.for_printing(item) for item in batch["items"]}
        present = {_uid(item): item for item in view.choose(batch["items"])}
        # One that no longer matches the field selector is shown a last time.
        left = {uid: item for uid, item in sent.items() if uid in shown and uid not in present}
        changed = [
            i for uid, i in present.items() if _without_age(i) != _without_age(shown.get(uid, {}))
        ]
        gone = [view.for_printing(item) for item in batch["gone"] if _uid(item) in shown]
        if batch["whole"]:
            gone = [item for uid, item in shown.items() if uid not in sent]
        shown |= present
        for uid in (*left, *map(_uid, gone)):
            del shown[uid]
        yield [*changed, *left.values(), *map(_as_deleted, gone)]


def _uid(item: Json) -> str:
    return str(item.get("metadata", item)["uid"])


def _without_age(item: Json) -> Json:
    return item | {"cells": item.get("cells", {}) | {"AGE": ""}}


def _as_deleted(item: Json) -> Json:
    if "STATUS" in item.get("cells", ()):
        return item | {"cells": item["cells"] | {"STATUS": "Deleted"}}
    return item if "cells" in item else item | {"deleted": True}


def _events(client: Client, words: tuple[str, ...], query: Json, view: _View) -> None:
    if view.listing.output == "name" or (query["selector"] and (view.watch or not words)):
        raise click.UsageError("Events have neither names nor labels.")

    def choose(events: list[Json], now: str) -> list[Json]:
        if view.needs_objects:
            events = view.choose([e | {"object": e | as_kubernetes_event(e)} for e in events])
        if isinstance(view.printer, JsonPathPrinter | ColumnPrinter):
            return [as_kubernetes_event(event) | event for event in events]
        return events if view.printer else [event_row(event, now) for event in events]

    query |= {"resource": arguments.terms(words) if words else None}
    answer = client.get("events", query)
    items = choose(answer["items"], answer["time"])
    if view.printer and not view.watch:
        view.printer.print({"items": items}, items)
        return
    view.print_updates(items)
    if view.watch:
        for event in read_log(client, query | {"follow": True}, after=answer["position"]):
            view.print_updates(choose([event], event["time"]))
    elif not items:
        nothing_found(client, query, "events")


def _activities(client: Client, words: tuple[str, ...], query: Json, view: _View) -> None:
    if view.watch or view.listing.output == "name":
        raise click.UsageError("Activities support neither -o name nor -w. Use `tidelog log -f`.")
    if view.fields:
        raise click.UsageError("Activities have no fields to select by. Name their group.")
    query |= {"resource": arguments.named(words, "asg") if words else "asg"}
    answer = client.get("activities", query)
    items = answer["items"]
    if view.needs_objects:
        items = view.choose([item | {"object": item} for item in items])
    if view.printer:
        view.printer.print({"items": items}, items)
    elif items:
        view.listing.add([activity_row(item, answer["time"]) for item in items])
    else:
        nothing_found(client, query, "activities")
