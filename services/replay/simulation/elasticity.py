"""Arithmetic on numbers of pods over time, and the SPEC Research Group's measures of elasticity."""

from collections.abc import Iterator, Sequence
from heapq import merge
from itertools import groupby, pairwise
from statistics import fmean

from tidelog.services.replay.simulation.results import Steps, Summary
from tidelog.shared.model.base import Instant, Seconds

MOST_STEPS = 20_000
"""The most steps in a result. The measures are computed before downsampling."""


def note(steps: Steps, time: Instant, value: int) -> None:
    """Append a step. It replaces one at the same or a later time, as writers' clocks differ."""
    if steps and steps[-1][0] >= time:
        time = steps.pop()[0]
    if not steps or steps[-1][1] != value:
        steps.append((time, value))


def together(series: Sequence[Steps]) -> Iterator[tuple[Instant, tuple[int, ...]]]:
    """All their values, at each time that one changes. Before its first step, each is 0."""
    values = [0] * len(series)
    changes = merge(*([(t, index, v) for t, v in steps] for index, steps in enumerate(series)))
    for time, group in groupby(changes, key=lambda change: change[0]):
        for _, index, value in group:
            values[index] = value
        yield time, tuple(values)


def _intervals(series: Sequence[Steps], end: Instant) -> Iterator[tuple[Seconds, tuple[int, ...]]]:
    """The length and values of each constant interval, from the first series' first step."""
    start = series[0][0][0] if series[0] else end
    for (time, values), (later, _) in pairwise([*together(series), (end, ())]):
        if (length := min(later, end) - max(time, start)) > 0:
            yield length, values


def peak(series: Sequence[Steps]) -> int:
    return max((sum(values) for _, values in together(series)), default=0)


def summarize(running: Steps, ready: Steps, demand: Steps, actions: int, end: Instant) -> Summary:
    pod_hours = sum(length * pods for length, (pods,) in _intervals([running], end)) / 3600
    whole = under = over = missing = spare = 0.0
    for length, (needed, supplied) in _intervals([demand, ready], end):
        whole += length
        under += length * (supplied < needed)
        over += length * (supplied > needed)
        missing += length * max(0, needed - supplied) / max(1, needed)
        spare += length * max(0, supplied - needed) / max(1, needed)
    shares = [round(part / whole, 4) for part in (under, over, missing, spare) if whole]
    return Summary(round(pod_hours, 6), actions, peak([running]), *shares)


def total(summaries: Sequence[Summary], peak_pods: int) -> Summary:
    """The measures of elasticity are the means over the workloads whose demand is known."""
    rows = [
        (each.under_timeshare, each.over_timeshare, each.under_accuracy, each.over_accuracy)
        for each in summaries
        if each.under_timeshare is not None
    ]
    return Summary(
        round(sum(each.pod_hours for each in summaries), 6),
        sum(each.scaling_actions for each in summaries),
        peak_pods,
        *(round(fmean(column), 4) for column in zip(*rows, strict=True)),
    )


def downsample(steps: Steps, start: Instant) -> Steps:
    """Limit the number of steps, keeping the lowest and highest of each group of them."""
    if len(steps) > MOST_STEPS:
        size = 2 * len(steps) // MOST_STEPS + 1
        runs = (steps[first : first + size] for first in range(0, len(steps), size))
        extremes = (pick(run, key=lambda step: step[1]) for run in runs for pick in (min, max))
        steps = sorted({steps[0], *extremes, steps[-1]})
    return steps if steps and steps[0][0] <= start else [(start, 0), *steps]
