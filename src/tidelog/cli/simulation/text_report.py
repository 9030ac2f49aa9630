"""The result of `simulate` or `what-if`, as text."""

import math
from functools import partial

from tidelog.cli.client import Json
from tidelog.cli.simulation.results import (
    Outcomes,
    averages,
    figures,
    time_span,
    to_the_second,
    workload_name,
    workload_timelines,
)
from tidelog.cli.terminal import print_rows, say
from tidelog.shared import text_chart
from tidelog.shared.model.common.formatting import age

_MAX_CHARTS = 5
_MAX_ACTIVITIES = 10


def print_report(outcomes: Outcomes) -> None:
    last = list(outcomes.values())[-1]
    start, end = time_span(last)
    say(f"{age(end - start)}, from {to_the_second(last['start'])} to {to_the_second(last['end'])}")
    shown = workload_timelines(outcomes)
    for each in shown[:_MAX_CHARTS]:
        _print_charts(dict(zip(outcomes, each, strict=True)), start, end)
    if len(shown) > _MAX_CHARTS:
        say(f"...and {len(shown) - _MAX_CHARTS} more workloads, which --report shows.")
    say()
    titles = [["", *map(str.upper, outcomes), "CHANGE"]] if len(outcomes) > 1 else []
    print_rows([*titles, *figures([outcome["summary"] for outcome in outcomes.values()])])
    _print_activities(outcomes)
    say()
    for line in last["notes"]:
        say(f"- {line}")


def _print_charts(outcomes: dict[str, Json], start: float, end: float) -> None:
    means = partial(averages, start=start, end=end, parts=text_chart.COLUMNS)
    ready = {label: means(timeline["ready"]) for label, timeline in outcomes.items()}
    timeline = next(iter(outcomes.values()))
    demand = means(timeline["demand"])
    top = math.ceil(max(value or 0 for values in (*ready.values(), demand) for value in values))
    for label, values in ready.items():
        legend = f", with • for demand ({timeline['demandBasis']})" if timeline["demand"] else ""
        say()
        suffix = f", {label}" if len(outcomes) > 1 else ""
        say(f"{workload_name(timeline)}: mean ready pods{suffix}{legend}")
        for line in text_chart.draw(
            [value or None for value in values], start, end, top=top, marks=demand
        ):
            say(line)


def _print_activities(outcomes: Outcomes) -> None:
    def rows(outcome: Json) -> list[list[str]]:
        return [
            [
                "",
                to_the_second(each["time"]),
                workload_name(each),
                f"{each['from']} -> {each['to']}",
            ]
            for each in outcome["activities"]
        ]

    every = {label: rows(outcome) for label, outcome in outcomes.items()}
    moves = [sorted((row[2:] for row in each), key=lambda row: row[0]) for each in every.values()]
    if len(moves) == 2 and moves[0] == moves[1] and moves[0]:
        del every["actual"]
        say()
        say("The proposal takes the same scaling actions, in the same order.")
    for label, each in every.items():
        if each:
            say()
            say(f"Scaling actions, {label}:" if len(outcomes) > 1 else "Scaling actions:")
            print_rows(each[:_MAX_ACTIVITIES], gap=2)
        if len(each) > _MAX_ACTIVITIES:
            say(f"  ...and {len(each) - _MAX_ACTIVITIES:,} more, which -o json and --report show.")
