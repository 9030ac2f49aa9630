"""Several proposals in one table, and in one chart of cost against time short."""

from collections.abc import Iterator
from string import ascii_uppercase
from typing import NamedTuple

from tidelog.cli.client import Json
from tidelog.cli.simulation.results import time_span, to_the_second
from tidelog.cli.terminal import print_rows, say
from tidelog.shared.model.common.formatting import age

MOST_PROPOSALS = len(ascii_uppercase)
CHART_TITLE = "Time short of pods, against pod-hours. Lower and further left is better"
NO_DEMAND = "The time short is not known. Give --pod-capacity for that, and for a chart."
_ROWS, _COLUMNS = 12, 60


class Entry(NamedTuple):
    mark: str
    """One character, which stands for it in the chart."""
    name: str
    outcome: Json

    @property
    def cost(self) -> float:
        return float(self.outcome["summary"]["podHours"])

    @property
    def short(self) -> float:
        return float(self.outcome["summary"]["underTimeshare"] or 0)


def entries_of(result: Json) -> list[Entry]:
    """What really happened, if that is known, and then each proposal."""
    actual = [Entry("0", "actual", result["actual"])] if "actual" in result else []
    marked = zip(ascii_uppercase, result["proposals"], strict=False)
    return [*actual, *(Entry(mark, each["name"], each) for mark, each in marked)]


def is_short_known(entries: list[Entry]) -> bool:
    return all(each.outcome["summary"]["underTimeshare"] is not None for each in entries)


def period(entries: list[Entry]) -> str:
    outcome = entries[-1].outcome
    start, end = time_span(outcome)
    first, last = to_the_second(outcome["start"]), to_the_second(outcome["end"])
    return f"{age(end - start)}, from {first} to {last}"


def table(entries: list[Entry]) -> Iterator[list[str]]:
    """The titles, and then a row for each."""
    has_short = is_short_known(entries)
    yield ["", "Proposal", "Pod-hours", "Time short", "Most pods", "Actions", "Beaten by"]
    for each in entries:
        summary = each.outcome["summary"]
        better = (other.mark for other in entries if has_short and _beats(other, each))
        yield [
            each.mark,
            each.name,
            pod_hours(each.cost),
            percent(each.short) if has_short else "",
            f"{summary['peakPods']:,}",
            f"{summary['scalingActions']:,}",
            ", ".join(better),
        ]


def _beats(one: Entry, other: Entry) -> bool:
    """It is no worse in either measure, and better in one."""
    is_same = (one.cost, one.short) == (other.cost, other.short)
    return one.cost <= other.cost and one.short <= other.short and not is_same


def pod_hours(value: float) -> str:
    return format(value, ",.2f" if value >= 1 else ",.4f")


def percent(share: float) -> str:
    return f"{share:.2%}"


def notes(entries: list[Entry]) -> Iterator[str]:
    """Each note once. One that does not hold for all says for which."""
    proposals = [each for each in entries if "name" in each.outcome]
    for note in dict.fromkeys(note for each in proposals for note in each.outcome["notes"]):
        marks = [each.mark for each in proposals if note in each.outcome["notes"]]
        yield note if len(marks) == len(proposals) else f"{', '.join(marks)}: {note}"
    if not is_short_known(entries):
        yield NO_DEMAND


class Axes(NamedTuple):
    """The time short starts at 0. Costs often differ little, so they span only those shown."""

    cheapest: float
    dearest: float
    most_short: float

    @staticmethod
    def of(entries: list[Entry]) -> "Axes":
        costs = [each.cost for each in entries]
        return Axes(min(costs), max(costs), max(each.short for each in entries) or 0.01)

    def place(self, entry: Entry) -> tuple[float, float]:
        """From 0 to 1, rightwards and upwards."""
        width = self.dearest - self.cheapest
        across = (entry.cost - self.cheapest) / width if width else 0
        return across, entry.short / self.most_short


def print_comparison(entries: list[Entry]) -> None:
    say(period(entries))
    say()
    titles, *rows = table(entries)
    print_rows([[title.upper() for title in titles], *rows])
    if is_short_known(entries):
        for line in ("", CHART_TITLE, *_chart(entries)):
            say(line)
    say()
    for line in notes(entries):
        say(f"- {line}")


def _chart(entries: list[Entry]) -> Iterator[str]:
    """Marks that fall on one spot stand side by side."""
    axes, grid = Axes.of(entries), [[" "] * (_COLUMNS + len(entries)) for _ in range(_ROWS)]
    for each in sorted(entries, key=lambda each: each.cost):
        across, up = axes.place(each)
        row = grid[round(up * (_ROWS - 1))]
        row[row.index(" ", round(across * (_COLUMNS - 1)))] = each.mark
    labels = {0: percent(0), _ROWS - 1: percent(axes.most_short)}
    margin = len(labels[_ROWS - 1])
    for index, row in reversed(list(enumerate(grid))):
        edge = "┤" if index in labels else "│"
        yield f"{labels.get(index, ''):>{margin}} {edge}{''.join(row)}".rstrip()
    first, last = pod_hours(axes.cheapest), pod_hours(axes.dearest)
    yield f"{'':{margin}} └{'─' * _COLUMNS}"
    yield f"{'':{margin}}  {first}{last if last != first else '':>{_COLUMNS - len(first)}}".rstrip()
