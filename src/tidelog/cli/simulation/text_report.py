"""The result of `simulate` or `what-if`, as text."""

import math
from functools import partial

from tidelog.cli.client import Json
from tidelog.cli.simulation.results import (
    Sides,
    averages,
    courses,
    figures,
    name_of,
    span_of,
    to_the_second,
)
from tidelog.cli.terminal import print_rows, say
from tidelog.shared import text_chart
from tidelog.shared.model.common.formatting import age

_CHARTED = 5
_LISTED = 10


def print_report(sides: Sides) -> None:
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
