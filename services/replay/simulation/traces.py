"""Reads a load trace from a CSV file, detecting its separator, header and columns. No I/O."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, tzinfo
from itertools import pairwise, takewhile
from statistics import median_low
from typing import NamedTuple

from tidelog.services.replay.simulation import csv_values
from tidelog.services.replay.simulation.csv_values import BadTrace, Cell, DateOrder, Decimal
from tidelog.shared.decoding import decode_csv
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.formatting import count, timestamp

LARGEST_BYTES = 64 * 2**20
LONGEST_DAYS = 400

_SEPARATORS = "\t;|, "
_SAMPLE_ROWS = 300
_SINGLE_ROW_SECONDS = 60
_NO_VALUE = {"", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "undefined"}
_PLAIN_TIME_TITLE = re.compile(
    r"((date|unix)[ _]?)?time([ _]?stamp)?|date|epoch|elapsed|when"
    r"|t|ts|s|secs?|seconds?|minutes?|hours?|days?|weeks?"
)
_TIME_TITLE = re.compile(rf"time|date|epoch|elapsed|^({_PLAIN_TIME_TITLE.pattern})$")
"""A looser match, which also accepts titles such as `updates` and `response time`."""
_EXAMPLE = "Each row needs a time and a number, such as 2026-01-31 09:00:00,94"


@dataclass(frozen=True)
class Hints:
    """Command-line options that settle what the file leaves ambiguous."""

    column: str | None = None
    date_order: DateOrder | None = None
    decimal: Decimal | None = None
    zone: tzinfo = UTC


@dataclass(frozen=True)
class Trace:
    rows: list[tuple[Instant, float]]
    """In order of time. A value holds until the next."""
    end: Instant
    notes: list[str]


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_trace(data: bytes, hints: Hints = Hints()) -> Trace:
    """Raises BadTrace."""
    text, notes = _text_of(data), list[str]()
    separator = max(_SEPARATORS, key=lambda each: _count_data_rows(text[:100_000], each))
    rows = _split(text, separator)
    header, times_at, values_at = _layout(rows, hints.column)
    rows = _data_rows(rows, header, times_at, values_at, notes)
    _check_width(rows, header, separator)
    if gaps := sum(row.at(values_at).lower() in _NO_VALUE for row in rows):
        notes.append(f"Left out {count(gaps, 'row')} with no value: the previous value is used.")
        rows = [row for row in rows if row.at(values_at).lower() not in _NO_VALUE]
    if not rows:
        raise BadTrace(f"no row has a value. {_EXAMPLE}")
    times, values = ([Cell(row.line, row.at(at)) for row in rows] for at in (times_at, values_at))
    points = zip(
        csv_values.read_times(times, header.at(times_at), hints.date_order, hints.zone, notes),
        csv_values.read_numbers(values, hints.decimal, assume_point=separator == ","),
        strict=True,
    )
    return _trace(_in_order(list(points), times, notes), notes)


def _text_of(data: bytes) -> str:
    if len(data) > LARGEST_BYTES:
        raise BadTrace(f"it is over {LARGEST_BYTES // 2**20} MiB. Use a part of it, or fewer rows")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise BadTrace("it is a spreadsheet or an archive. Save it as CSV, or unpack it")
    text = decode_csv(data)
    if text is None:
        raise BadTrace("it is not text. Save it as CSV, in UTF-8")
    return re.sub("[\ufeff\u200b\x00\x1a]", "", re.sub("[\u00a0\u202f]", " ", text))


def _split(text: str, separator: str) -> list[_Row]:
    if separator == " ":
        text = text.replace("\t", " ")
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        rows = [
            _Row(reader.line_num, _merge_date_and_time([cell.strip() for cell in row]))
            for row in reader
        ]
    except csv.Error as error:
        raise BadTrace(f"{error}. Is a quote left open?", reader.line_num) from None
    return [row for row in rows if row.cells]


def _merge_date_and_time(row: list[str]) -> list[str]:
    """Merge a date cell with an adjacent time-of-day cell, and drop trailing empty cells."""
    pairs = [(index, one, other) for index, (one, other) in enumerate(pairwise(row))]
    for index, day, clock in [*pairs, *((index, other, one) for index, one, other in pairs)]:
        if ":" in clock and ":" not in day and csv_values.is_date(f"{day} {clock}"):
            row[index : index + 2] = f"{day} {clock}", ""
            break
    while row and not row[-1]:
        row.pop()
    return row


def _is_data(row: _Row) -> bool:
    if row.at(0).startswith("#"):
        return False
    numbers = sum(map(csv_values.is_number, row.cells))
    return numbers > 1 or (numbers == 1 and any(map(csv_values.is_time, row.cells)))


def _count_data_rows(text: str, separator: str) -> int:
    try:
        rows = _split(text, separator)[:_SAMPLE_ROWS]
    except BadTrace:
        return 0
    if separator == " ":
        # Otherwise an unreadable date, split at its spaces, would count as several numbers.
        rows = [row for row in rows if not any(map(_has_separator, row.cells))]
    return sum(map(_is_data, rows))


def _has_separator(cell: str) -> bool:
    return bool(re.search("[;|,]", cell)) and not (
        csv_values.is_number(cell) or csv_values.is_date(cell)
    )


def _layout(rows: list[_Row], wanted: str | None) -> tuple[_Row, int, int]:
    """The header row, which may be empty, and the indexes of the time and value columns."""
    data = list(filter(_is_data, rows[:_SAMPLE_ROWS]))
    if not data:
        line = rows[min(1, len(rows) - 1)].line if rows else None
        raise BadTrace(f"{'no row can be read' if rows else 'it is empty'}. {_EXAMPLE}", line)
    width = Counter(len(row.cells) for row in data).most_common(1)[0][0]

    first = next(r for r in data if len(r.cells) == width)
    above = [r for r in takewhile(lambda r: r is not first, rows) if _could_be_header(r, width)]
    titled = (r for r in above if any(_TIME_TITLE.search(cell.lower()) for cell in r.cells))
    # Prefer the last row that names a time column, then the last that could be a header.
    candidates = list(titled) or above
    header = candidates[-1] if candidates else _Row(0, [])
    dated = [at for at in range(width) if _mostly(csv_values.is_time, [r.at(at) for r in data])]
    # A column of values may have more gaps than numbers.
    numeric = [
        at
        for at in range(max(width, len(header.cells)))
        if _mostly(
            csv_values.is_number, [r.at(at) for r in data if r.at(at).lower() not in _NO_VALUE]
        )
    ]
    # A column with no title, or that counts the rows, is an index that some tool has added.
    numeric = [
        at
        for at in numeric
        if at not in dated
        and not (at == 0 and len(numeric) + bool(dated) > 2 and _is_index(header, data))
    ]
    if not (dated or numeric):
        raise BadTrace(f"no column holds the times. {_EXAMPLE}", first.line)
    times_at = _pick_time_column(dated, numeric, header, data)
    return (
        header,
        times_at,
        _pick_value_column(header, [at for at in numeric if at != times_at], wanted),
    )


def _mostly(test: Callable[[str], bool], texts: list[str]) -> bool:
    return 2 * sum(map(test, texts)) >= len(texts) > 0


def _pick_time_column(dated: list[int], numeric: list[int], header: _Row, data: list[_Row]) -> int:
    def time_score(at: int) -> tuple[bool, ...]:
        title = header.at(at).lower()
        return (
            _mostly(csv_values.is_date, [row.at(at) for row in data]),
            bool(_PLAIN_TIME_TITLE.fullmatch(title)),
            at in dated,
            bool(_TIME_TITLE.search(title)),
        )

    best = max([*dated, *numeric], key=time_score)
    if any(time_score(best)[:-1]) or _is_in_order(best, data):
        return best
    for other in numeric:
        if _is_in_order(other, data):
            raise BadTrace(
                f"the times could be column {best + 1}, or column {other + 1}, which is in order. "
                "Give one of them the title 'time'",
                header.line or data[0].line,
            )
    return best


def _is_in_order(column: int, data: list[_Row]) -> bool:
    filled = [
        Cell(row.line, row.at(column)) for row in data if csv_values.is_number(row.at(column))
    ]
    try:
        numbers = csv_values.read_numbers(filled, None, assume_point=True)
    except BadTrace:
        return False
    ordered = sorted(numbers)
    return numbers in (ordered, ordered[::-1]) and 2 * len(set(numbers)) > len(numbers)


def _could_be_header(row: _Row, width: int) -> bool:
    values = (csv_values.is_number(cell) or csv_values.is_time(cell) for cell in row.cells)
    return len(row.cells) >= min(width, 2) and not any(values)


def _is_index(header: _Row, data: list[_Row]) -> bool:
    firsts = [row.at(0) for row in data]
    counts = any(firsts == [str(n + start) for n in range(len(data))] for start in (0, 1))
    return counts and not _TIME_TITLE.search(header.at(0).lower()) and header.at(0) != "value"


def _pick_value_column(header: _Row, columns: list[int], wanted: str | None) -> int:
    titles = {at: header.at(at) or str(at + 1) for at in columns}
    name = (wanted or "value").strip().lower()
    found = [at for at, title in titles.items() if title.lower() == name]
    found = found or [at for at in columns if name == str(at + 1)]
    if not found and not wanted:
        found = columns
    if len(found) == 1:
        return found[0]
    if not columns:
        raise BadTrace(f"no column holds the values. {_EXAMPLE}", header.line or None)
    problem = f"no one column of numbers is {wanted!r}" if wanted else "several columns are numbers"
    listed = ", ".join(map(repr, titles.values()))
    raise BadTrace(
        f"{problem}. Give --column, with a number or one of {listed}. "
        "If the values have decimal commas, they need quotes",
        header.line or None,
    )


def _data_rows(
    rows: list[_Row], header: _Row, times_at: int, values_at: int, notes: list[str]
) -> list[_Row]:
    """The data rows, without the header and its repeats, comments, or totals at the end."""
    body = [
        row
        for row in rows
        if row.line > header.line and row.cells != header.cells and not row.at(0).startswith("#")
    ]

    def has_time(row: _Row) -> bool:
        text = row.at(times_at)
        return (
            csv_values.is_time(text)
            or csv_values.is_number(text)
            or (text[:1].isdigit() and ":" in text)
        )

    timed = [index for index, row in enumerate(body) if has_time(row)]
    if not timed:
        raise BadTrace(f"no row can be read. {_EXAMPLE}", header.line)
    # A title or a total has few digits where the time goes. A row with more has a mistyped time,
    # and is kept so that it is reported.
    usual = _count_digits(body[timed[-1]].at(times_at))
    mistyped = (
        index
        for index, row in enumerate(body)
        if not timed[0] <= index <= timed[-1]
        and 2 * _count_digits(row.at(times_at)) > usual
        and csv_values.is_number(row.at(values_at))
    )
    kept = sorted([timed[0], timed[-1], *mistyped])
    if kept[0]:
        notes.append(f"Left out what comes before the first time, from line {body[0].line}.")
    if footer := body[kept[-1] + 1 :]:
        notes.append(f"Left out what follows the last time, from line {footer[0].line}.")
    return body[kept[0] : kept[-1] + 1]


def _count_digits(text: str) -> int:
    return sum(map(str.isdigit, text))


def _check_width(rows: list[_Row], header: _Row, separator: str) -> None:
    """Refuse extra cells: an unquoted decimal comma would silently cut off the fraction."""
    if separator != ",":
        return
    widths = (len(row.cells) for row in rows if _is_data(row))
    width = len(header.cells) or min(widths, default=2)
    for row in rows:
        if len(row.cells) > width and csv_values.is_number(row.at(width)):
            raise BadTrace(
                f"it has {len(row.cells)} cells, and not {width}. "
                "A number with a comma in it needs quotes",
                row.line,
            )


def _in_order(
    points: list[tuple[Instant, float]], times: list[Cell], notes: list[str]
) -> list[tuple[Instant, float]]:
    values: dict[Instant, float] = {}
    conflicts = []
    for (time, value), cell in zip(points, times, strict=True):
        if values.get(time, value) != value:
            conflicts.append(cell)
        values[time] = value
    if conflicts and len(conflicts) * 10 > len(points):
        raise BadTrace(
            f"the time {conflicts[0].text!r} comes again with another value, as "
            f"{count(len(conflicts), 'row')} in all do. Keep one series, with its times in full",
            conflicts[0].line,
        )
    if conflicts:
        notes.append(
            f"{count(len(conflicts), 'row')} gave a time another value, the first on line "
            f"{conflicts[0].line}. The later one counts."
        )
    return sorted(values.items())


def _trace(rows: list[tuple[Instant, float]], notes: list[str]) -> Trace:
    """Build the trace. The last value lasts for the median interval between rows."""
    first, last = rows[0][0], rows[-1][0]
    if last - first > LONGEST_DAYS * 86400:
        raise BadTrace(
            f"it runs from {timestamp(first)} to {timestamp(last)}, which is over {LONGEST_DAYS} "
            "days. Check the first and last times, or use a part of it"
        )
    gaps = [later - earlier for (earlier, _), (later, _) in pairwise(rows)]
    return Trace(rows, last + median_low(gaps or [_SINGLE_ROW_SECONDS]), notes)
