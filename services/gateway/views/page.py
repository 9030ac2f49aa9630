"""The parts of a `describe` page. A page is lines of cells, which the CLI aligns in columns."""

from collections.abc import Iterable, Mapping, Sequence
from email.utils import formatdate
from typing import Any

from tidelog.shared.model.base import Instant

NONE = "<none>"
RUNS_SHOWN = 5
"""How many of a schedule's next runs are listed."""

Line = list[str]
Page = list[Line]


def field(name: str, value: object) -> Line:
    return [f"{name}:", NONE if value is None or value == "" else str(value)]


def optional(name: str, value: object) -> Page:
    return [field(name, value)] if value else []


def listed(name: str, values: Iterable[str]) -> Page:
    """The first value goes beside the name, and the rest below it."""
    first, *rest = list(values) or [NONE]
    return [field(name, first), *(["", value] for value in rest)]


def pairs(name: str, mapping: Mapping[str, str], sign: str = "=") -> Page:
    return listed(name, (f"{key}{sign}{value}" for key, value in sorted(mapping.items())))


def indent(lines: Page, by: int = 2) -> Page:
    return [[" " * by + first, *rest] for first, *rest in lines]


def section(name: str, lines: Page) -> Page:
    return [[f"{name}:"], *indent(lines)] if lines else [field(name, None)]


def table(name: str, titles: Sequence[str], rows: Iterable[Sequence[object]]) -> Page:
    lines = [[str(cell) for cell in row] for row in rows]
    if not lines:
        return [field(name, None)]
    return section(name, [list(titles), ["-" * len(title) for title in titles], *lines])


def condition_table(status: Mapping[str, Any]) -> Page:
    conditions = status.get("conditions", ())
    rows = [(each["type"], each["status"], each.get("reason", "")) for each in conditions]
    return table("Conditions", ("Type", "Status", "Reason"), rows) if rows else []


def date(time: Instant) -> str:
    return formatdate(time).replace("-0000", "+0000")
