"""The figures and series that both the text and the HTML report show."""

import math
from collections.abc import Iterator
from datetime import datetime

from tidelog.cli.client import Json

Outcomes = dict[str, Json]
"""Outcomes by label: `simulated`, or `actual` and `proposed`. Reports use the last one's notes."""


def time_span(outcome: Json) -> tuple[float, float]:
    start, end = (datetime.fromisoformat(outcome[key]).timestamp() for key in ("start", "end"))
    return start, end


def to_the_second(time: str) -> str:
    return f"{time[:19]}Z"


def figures(summaries: list[Json]) -> Iterator[list[str]]:
    """The summary table: a title and a value per summary, plus the change if there are two."""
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


def workload_timelines(outcomes: Outcomes) -> list[tuple[Json, ...]]:
    """Each workload's timeline in every outcome. Idle workloads are left out, unless all are."""
    every = list(zip(*(outcome["targets"] for outcome in outcomes.values()), strict=True))
    active = [
        each for each in every if any(c["summary"]["scalingActions"] or c["demand"] for c in each)
    ]
    return active or every


def workload_name(course: Json) -> str:
    namespace = course["namespace"]
    return str(course["target"]) + ("" if namespace == "default" else f" in {namespace}")


def averages(steps: list[list[float]], start: float, end: float, parts: int) -> list[float | None]:
    """The time-weighted mean of each of `parts` equal intervals; None before the first step."""
    width, sums, shares = (end - start) / parts, [0.0] * parts, [0.0] * parts
    for (moment, value), (later, _) in zip(steps, [*steps[1:], [end, 0]], strict=False):
        first, last = max(0, (moment - start) / width), min(parts, (later - start) / width)
        for index in range(int(first), math.ceil(last) if last > first else 0):
            share = min(last, index + 1) - max(first, index)
            sums[index] += value * share
            shares[index] += share
    return [round(s / share, 6) if share else None for s, share in zip(sums, shares, strict=True)]
