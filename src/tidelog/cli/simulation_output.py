"""What `simulate` and `what-if` share: their progress, and how a result is shown."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import click

from tidelog.cli.client import Json
from tidelog.cli.terminal import Failure, note, print_data, print_rows, say
from tidelog.shared import text_chart
from tidelog.shared.model.common.formatting import age

Sides = dict[str, Json]
"""Outcomes, by what to call each. The notes are the last one's."""

_QUIET_SECONDS = 1
_BAR = 30
_CHARTED = 5
_LISTED = 10


def _writable(_ctx: click.Context, _param: click.Parameter, path: Path | None) -> Path | None:
    """Better said before a long run than after it."""
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {str(path.parent)!r}")
    if path and path.is_file() and path.suffix.lower() not in {".html", ".htm"}:
        raise click.BadParameter(f"{str(path)!r} exists, and is no report. End the name in .html")
    return path


report = click.option(
    "--report",
    type=click.Path(dir_okay=False, writable=True, readable=False, path_type=Path),
    callback=_writable,
    metavar="FILE.html",
    help="Also write a page with charts, which needs nothing else.",
)


def pod_capacity(summary: str) -> Callable[[Any], Any]:
    def check(_ctx: click.Context, _param: click.Parameter, value: float | None) -> float | None:
        if value is not None and not 1e-9 <= value <= 1e30:
            raise click.BadParameter("it must be a number above 0")
        return value

    return click.option("--pod-capacity", type=float, callback=check, metavar="N", help=summary)


@contextmanager
def progress_bar() -> Iterator[Callable[[float], None]]:
    """Only on a terminal, and only once it has taken a moment."""
    began, shown = time.monotonic(), ""

    def show(done: float) -> None:
        nonlocal shown
        if (taken := time.monotonic() - began) >= _QUIET_SECONDS and sys.stderr.isatty():
            left = f", about {age(taken / done - taken)} left" if 0.02 <= done < 1 else ""
            line = f"Simulating [{'#' * int(done * _BAR):-<{_BAR}}] {done:.0%}{left}"
            if line != shown:
                click.echo(f"\r{line:{len(shown)}}", err=True, nl=False)
                shown = line

    try:
        yield show
    finally:
        if shown:
            click.echo(f"\r{'':{len(shown)}}\r", err=True, nl=False)


def present(result: Json, sides: Sides, title: str, page: Path | None, output: str | None) -> None:
    if output:
        print_data(result, output)
    else:
        _print(sides)
    if page:
        from tidelog.cli.simulation_report import html_report

        try:
            page.write_text(html_report(title, sides), "utf-8", errors="replace")
        except OSError as error:
            raise Failure(f"{page} cannot be written: {error.strerror}.") from None
        note(f"Wrote {page}.")


def listed(*paths: str) -> str:
    return ", ".join("standard input" if path == "-" else path for path in paths)


def span_of(outcome: Json) -> tuple[float, float]:
    start, end = (datetime.fromisoformat(outcome[key]).timestamp() for key in ("start", "end"))
    return start, end


def to_the_second(time: str) -> str:
    return f"{time[:19]}Z"


def figures(summaries: list[Json]) -> Iterator[list[str]]:
    """Rows of a title, and a figure for each summary. With two, also how they differ."""
    for title, key, form in (
        ("Pod-hours", "podHours", ",.2f" if summaries[0]["podHours"] >= 1 else ",.4f"),
        ("Most pods at once", "peakPods", ","),
        ("Scaling actions", "scalingActions", ","),
        ("Time under demand", "underTimeshare", ".1%"),
        ("Time over demand", "overTimeshare", ".1%"),
        ("Capacity under demand", "underAccuracy", ".1%"),
        ("Capacity over demand", "overAccuracy", ".1%"),
    ):
        values = [summary[key] for summary in summaries]
        if None not in values:
            change = [_change(key, form, *values)] if len(values) == 2 else []
            yield [title, *(format(value, form) for value in values), *change]


def _change(key: str, form: str, old: float, new: float) -> str:
    if format(abs(new - old), form) == format(0, form):
        return ""
    if form.endswith("%"):
        return f"{100 * (new - old):+.1f} points"
    return f"{new / old - 1:+.1%}" if key == "podHours" and old else f"{new - old:+{form}}"


def courses(sides: Sides) -> list[tuple[Json, ...]]:
    """Each workload's, on every side. Those that never moved are left out, unless all are."""
    every = list(zip(*(outcome["targets"] for outcome in sides.values()), strict=True))
    moving = [
        each for each in every if any(c["summary"]["scalingActions"] or c["demand"] for c in each)
    ]
    return moving or every


def name_of(course: Json) -> str:
    namespace = course["namespace"]
    return str(course["target"]) + ("" if namespace == "default" else f" in {namespace}")


def averages(steps: list[list[float]], start: float, end: float, parts: int) -> list[float | None]:
    """One for each equal part of the time, or None before the first step."""
    width, sums, shares = (end - start) / parts, [0.0] * parts, [0.0] * parts
    for (moment, value), (later, _) in zip(steps, [*steps[1:], [end, 0]], strict=False):
        first, last = max(0, (moment - start) / width), min(parts, (later - start) / width)
        for index in range(int(first), math.ceil(last) if last > first else 0):
            share = min(last, index + 1) - max(first, index)
            sums[index] += value * share
            shares[index] += share
    return [round(s / share, 6) if share else None for s, share in zip(sums, shares, strict=True)]


def _print(sides: Sides) -> None:
    last = list(sides.values())[-1]
    start, end = span_of(last)
    say(f"{age(end - start)}, from {to_the_second(last['start'])} to {to_the_second(last['end'])}")
    shown = courses(sides)
    for each in shown[:_CHARTED]:
        _print_charts(dict(zip(sides, each, strict=True)), start, end)
    if len(shown) > _CHARTED:
        say(f"...and {len(shown) - _CHARTED} more workloads, which --report shows.")
    say()
    titles = [["", *map(str.upper, sides), "CHANGE"]] if len(sides) > 1 else []
    print_rows([*titles, *figures([outcome["summary"] for outcome in sides.values()])])
    _print_activities(sides)
    say()
    for line in last["notes"]:
        say(f"- {line}")


def _print_charts(sides: dict[str, Json], start: float, end: float) -> None:
    means = partial(averages, start=start, end=end, parts=text_chart.COLUMNS)
    ready = {side: means(course["ready"]) for side, course in sides.items()}
    course = next(iter(sides.values()))
    demand = means(course["demand"])
    top = math.ceil(max(value or 0 for values in (*ready.values(), demand) for value in values))
    for side, values in ready.items():
        legend = f", with • for demand ({course['demandBasis']})" if course["demand"] else ""
        say()
        say(f"{name_of(course)}: mean ready pods{f', {side}' * (len(sides) > 1)}{legend}")
        for line in text_chart.draw(
            [value or None for value in values], start, end, top=top, marks=demand
        ):
            say(line)


def _print_activities(sides: Sides) -> None:
    def rows(outcome: Json) -> list[list[str]]:
        return [
            ["", to_the_second(each["time"]), name_of(each), f"{each['from']} -> {each['to']}"]
            for each in outcome["activities"]
        ]

    every = {side: rows(outcome) for side, outcome in sides.items()}
    moves = [sorted((row[2:] for row in each), key=lambda row: row[0]) for each in every.values()]
    if len(moves) == 2 and moves[0] == moves[1] and moves[0]:
        del every["actual"]
        say()
        say("The proposal takes the same scaling actions, in the same order.")
    for side, each in every.items():
        if each:
            say()
            say(f"Scaling actions{f', {side}' * (len(sides) > 1)}:")
            print_rows(each[:_LISTED], gap=2)
        if len(each) > _LISTED:
            say(f"  ...and {len(each) - _LISTED:,} more, which -o json and --report show.")
