"""Draws a time series as a bar chart in text, for a terminal."""

from collections.abc import Sequence
from itertools import zip_longest
from math import ceil

from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.formatting import in_full, timestamp

COLUMNS = 60
_ROWS = 8
_BLOCKS = " ▁▂▃▄▅▆▇█"


def draw(  # noqa: PLR0913
    values: Sequence[float | None],
    start: Instant,
    end: Instant,
    threshold: float | None = None,
    *,
    top: float | None = None,
    marks: Sequence[float | None] = (),
    line: Sequence[float | None] = (),
) -> list[str]:
    """The chart's lines. A column shows one value, or the maximum of several, and None is blank.

    `marks` is a second series, drawn as dots, and `line` a third, drawn where there is room.
    Charts with the same `top` have the same scale.
    """
    known = [value for value in (*values, *marks, *line, threshold, top, 0) if value is not None]
    low = min(known)
    high = max(known) if max(known) > low else low + 1
    columns = _to_columns(values)

    def eighths(value: float) -> int:
        """A bar's height in eighths of a row. It is at least 1, or it would look like no data."""
        return max(1, round((value - low) / (high - low) * _ROWS * 8))

    labels = {_ROWS - 1: f"{high:.4g}", 0: f"{low:.4g}"}
    marked = None if threshold is None else (eighths(threshold) - 1) // 8
    dots, dashes = (
        [None if mark is None else (eighths(mark) - 1) // 8 for mark in _to_columns(series)]
        for series in (marks, line)
    )
    margin, lines = max(map(len, labels.values())), []
    for row in reversed(range(_ROWS)):
        fills = (0 if v is None else min(max(eighths(v) - 8 * row, 0), 8) for v in columns)
        bars = "".join(
            _dot(fill) if dot == row else "─" if dash == row and not fill else _BLOCKS[fill]
            for fill, dot, dash in zip_longest(fills, dots, dashes)
        )
        if row == marked and threshold is not None:
            bars = f"{bars.replace(' ', '╌')} threshold {in_full(threshold)}"
        lines.append(f"{labels.get(row, ''):>{margin}} {'┤' if row in labels else '│'}{bars}")
    first, last = timestamp(start), timestamp(end)
    lines.append(f"{'':{margin}} └{'─' * len(columns)}")
    lines.append(f"{'':{margin}}  {first} {last:>{max(len(columns) - len(first) - 1, 0)}}")
    return [line.rstrip() for line in lines]


def _dot(fill: int) -> str:
    """A mark, inverted if the bar behind it fills most of the cell."""
    return "◘" if fill > 4 else "•"


def _to_columns(values: Sequence[float | None]) -> list[float | None]:
    if len(values) <= COLUMNS:
        return [value for value in values for _ in range(COLUMNS // len(values))]
    size = ceil(len(values) / COLUMNS)
    groups = (values[first : first + size] for first in range(0, len(values), size))
    return [max((v for v in group if v is not None), default=None) for group in groups]
