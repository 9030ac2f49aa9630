"""`get metrics` and `describe metric`. A series is no resource, so they have their own options."""

from datetime import datetime
from typing import Any

import click

from tidelog.cli import options
from tidelog.cli.client import Client, Json
from tidelog.cli.output.tables import time_ago
from tidelog.cli.terminal import note, print_data, print_rows, say

_WORDS = {"metric", "metrics"}
_MOST_CHARTS = 5


class OrMetrics(options.Verb):
    """A verb that hands `VERB metrics ...` over to the command of its name in this module."""

    def make_context(
        self,
        info_name: str | None,
        args: list[str],
        parent: click.Context | None = None,
        **extra: Any,
    ) -> click.Context:
        command = {"get": get, "describe": describe}[self.name or ""]
        given = (param for param in (*self.params, *command.params))
        valued = {o for p in given if isinstance(p, click.Option) and not p.is_flag for o in p.opts}
        for index, arg in enumerate(args):
            if not arg.startswith("-") and not (index and args[index - 1] in valued):
                word, _, name = arg.partition("/")
                if word.lower() in _WORDS:
                    rest = [*args[:index], *([name] if name else []), *args[index + 1 :]]
                    return command.make_context(f"{info_name} {word}", rest, parent, **extra)
                break
        return super().make_context(info_name, args, parent, **extra)


_metric_namespace = click.option("--metric-namespace", metavar="NS", help="[default: any]")
_dimension = click.option(
    "-d", "--dimension", multiple=True, metavar="KEY=VALUE", help="May be repeated."
)
_scope = click.option(
    "-n", "--namespace", help="A namespace of metrics or, for built-in ones, of resources."
)


@click.command(cls=options.Verb)
@click.argument("name", required=False)
@_metric_namespace
@_dimension
@_scope
@click.option("-A", "--all-namespaces", is_flag=True, hidden=True, expose_value=False)
@click.option("--no-headers", is_flag=True, help="Leave out the columns' titles.")
@options.output("json", "yaml")
def get(
    *,
    name: str | None,
    metric_namespace: str | None,
    dimension: tuple[str, ...],
    namespace: str | None,
    no_headers: bool,
    output: str | None,
) -> None:
    """List the series that had a sample in the last 15 minutes."""
    client, query = Client(), _filter(name, metric_namespace, dimension, namespace)
    items: list[Json] = []
    while (page := client.get("metrics", query | {"offset": len(items)}))["items"]:
        items += page["items"]
        if len(items) >= page["total"]:
            break
    if output:
        print_data({"items": items}, output)
    elif items:
        titles = [] if no_headers else [("NAMESPACE", "NAME", "DIMENSIONS", "UNIT", "LAST SEEN")]
        print_rows([*titles, *(_row(item, page["time"]) for item in items)])
    else:
        note("No series found. One is listed until it has been silent for 15 minutes.")


def _filter(
    name: str | None, namespace: str | None, dimensions: tuple[str, ...], scope: str | None
) -> Json:
    options.pairs(dimensions, "-d")
    return {"name": name, "namespace": namespace, "dimension": dimensions, "scope": scope}


def _row(item: Json, now: str) -> list[str]:
    cells = (item["namespace"], item["name"], ",".join(_pairs(item)), item["unit"])
    return [*(cell or "<none>" for cell in cells), time_ago(item["lastSeen"], now)]


def _pairs(series: Json) -> list[str]:
    return [f"{key}={value}" for key, value in series["dimensions"].items()]


@click.command(cls=options.Verb)
@click.argument("name")
@_metric_namespace
@_dimension
@_scope
@click.option("--statistic", default="Average", show_default=True, help="Or Sum, p99 and so on.")
@click.option("--since", default="10m", show_default=True, metavar="TIME", help="A time or an age.")
@click.option("--until", metavar="TIME", help="[default: now]")
@click.option("--period", metavar="LENGTH", help="Such as 10s or 5m.  [default: what fits]")
@options.output("json")
def describe(
    *,
    name: str,
    metric_namespace: str | None,
    dimension: tuple[str, ...],
    namespace: str | None,
    statistic: str,
    since: str,
    until: str | None,
    period: str | None,
    output: str | None,
) -> None:
    """Draw the series that has just the given dimensions, or else those that have more."""
    client, given = Client(), options.pairs(dimension, "-d")
    found = client.get("metrics", _filter(name, metric_namespace, dimension, namespace))
    exact = [item for item in found["items"] if item["dimensions"] == given]
    # One that is no longer live still has its history.
    silent = {"namespace": metric_namespace or namespace or "default", "dimensions": given}
    chosen = exact or found["items"] or [silent]
    query = {"name": name, "start": since, "end": until, "period": period, "statistic": statistic}
    answers = [
        client.get(
            "metrics/statistics",
            query
            | {"namespace": each["namespace"], "dimension": _pairs(each), "unit": each.get("unit")},
        )
        for each in chosen[:_MOST_CHARTS]
    ]
    if output:
        print_data(answers[0] if len(answers) == 1 else {"items": answers}, output)
    for number, answer in enumerate(() if output else answers):
        if number:
            say()
        print_rows(_page(answer), gap=2)
    if len(chosen) > _MOST_CHARTS:
        note(f"These are {_MOST_CHARTS} of {found['total']} series. Pick one with -d KEY=VALUE.")


def _page(answer: Json) -> list[list[str]]:
    from tidelog.shared.model.common.formatting import duration
    from tidelog.shared.model.common.series import SeriesName
    from tidelog.shared.text_chart import draw

    def seconds(time: str) -> int:
        return int(datetime.fromisoformat(time).timestamp())

    (statistic,), points = answer["statistics"], answer["datapoints"]
    values = {seconds(p["time"]): p["values"][statistic] for p in points if p["values"]}
    lines = [
        ["Series:", str(SeriesName(answer["namespace"], answer["name"], answer["dimensions"]))],
        *([["Unit:", answer["unit"]]] if answer["unit"] else []),
        ["Statistic:", f"{statistic} per {duration(answer['period'])}"],
        ["Samples:", f"{sum(point['sampleCount'] for point in points):,} since {answer['start']}"],
    ]
    if not values:
        why = "Negative values and statistic sets give no percentiles."
        return [
            *lines,
            [why if points else "`tidelog get metrics` lists the series that have some."],
        ]
    start, end, known = seconds(answer["start"]), seconds(answer["end"]), list(values.values())
    lines.append(["Latest:", f"{known[-1]:.6g} (from {min(known):.6g} to {max(known):.6g})"])
    columns = [values.get(time) for time in range(start, end, answer["period"])]
    return [*lines, [""], *([line] for line in draw(columns, start, end))]
