"""`get metrics` and `describe metric`. Metrics are not resources, so the options differ."""

from datetime import datetime

import click

from tidelog.cli import arguments, options
from tidelog.cli.client import Client, Json
from tidelog.cli.output.tables import time_ago
from tidelog.cli.overloading import Form, Overloaded
from tidelog.cli.terminal import note, print_data, print_rows, say

_WORDS = {"metric", "metrics"}
_MAX_CHARTS = 5


class VerbWithMetrics(Overloaded, options.Verb):
    """`get` or `describe`, which hands over to this module when the kind is `metrics`."""

    def other_form(self, args: list[str]) -> Form | None:
        command = {"get": get, "describe": describe}[self.name or ""]
        given = (param for param in (*self.params, *command.params))
        takes_value = {
            o for p in given if isinstance(p, click.Option) and not p.is_flag for o in p.opts
        }
        for index, arg in enumerate(args):
            if not arg.startswith("-") and not (index and args[index - 1] in takes_value):
                word, _, name = arg.partition("/")
                if word.lower() in _WORDS:
                    rest = [*args[:index], *([name] if name else []), *args[index + 1 :]]
                    return Form(command, rest, word)
                break
        return None


_metric_namespace = click.option(
    "--metric-namespace", metavar="NS", help="The metric's namespace.  [default: any]"
)
_dimension = click.option(
    "-d",
    "--dimension",
    multiple=True,
    metavar="KEY=VALUE",
    help="A dimension of the metric. May be repeated.",
)
_scope = click.option(
    "-n", "--namespace", help="The metric's namespace or, for a built-in metric, the resource's."
)


@click.command(cls=options.Verb)
@click.argument("name", required=False)
@_metric_namespace
@_dimension
@_scope
@click.option("-A", "--all-namespaces", is_flag=True, hidden=True, expose_value=False)
@click.option("--no-headers", is_flag=True, help="Don't print column headers.")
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
    """List the metric series that had a sample in the last 15 minutes.

    \b
    Example:
      tidelog get metrics QueueDepth --metric-namespace shop
    """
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
        note("No series found. Only those with a sample in the last 15 minutes are listed.")


def _filter(
    name: str | None, namespace: str | None, dimensions: tuple[str, ...], scope: str | None
) -> Json:
    arguments.pairs(dimensions, "-d")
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
@click.option(
    "--statistic", default="Average", show_default=True, help="Such as Average, Sum or p99."
)
@click.option(
    "--since",
    default="10m",
    show_default=True,
    metavar="TIME",
    help="Start of the chart: an RFC 3339 time, or an age.",
)
@click.option("--until", metavar="TIME", help="End of the chart.  [default: now]")
@click.option(
    "--period",
    metavar="DURATION",
    help="Time per datapoint, such as 10s.  [default: fits the chart]",
)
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
    """Draw a chart of a metric.

    Shows the series with exactly the given dimensions or, if there is none, each series that
    includes them.

    \b
    Example:
      tidelog describe metric QueueDepth --since 1h --statistic Maximum
    """
    client, given = Client(), arguments.pairs(dimension, "-d")
    found = client.get("metrics", _filter(name, metric_namespace, dimension, namespace))
    exact = [item for item in found["items"] if item["dimensions"] == given]
    # A series with no recent samples is not listed, but may still have history.
    unlisted = {"namespace": metric_namespace or namespace or "default", "dimensions": given}
    chosen = exact or found["items"] or [unlisted]
    query = {"name": name, "start": since, "end": until, "period": period, "statistic": statistic}
    answers = [
        client.get(
            "metrics/statistics",
            query
            | {"namespace": each["namespace"], "dimension": _pairs(each), "unit": each.get("unit")},
        )
        for each in chosen[:_MAX_CHARTS]
    ]
    if output:
        print_data(answers[0] if len(answers) == 1 else {"items": answers}, output)
    else:
        for number, answer in enumerate(answers):
            if number:
                say()
            print_rows(_page(answer), gap=2)
    if len(chosen) > _MAX_CHARTS:
        note(f"Showing {_MAX_CHARTS} of {found['total']} series. Pick one with -d KEY=VALUE.")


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
            [why if points else "`tidelog get metrics` lists the series that have samples."],
        ]
    start, end, known = seconds(answer["start"]), seconds(answer["end"]), list(values.values())
    lines.append(["Latest:", f"{known[-1]:.6g} (from {min(known):.6g} to {max(known):.6g})"])
    columns = [values.get(time) for time in range(start, end, answer["period"])]
    return [*lines, [""], *([line] for line in draw(columns, start, end))]
