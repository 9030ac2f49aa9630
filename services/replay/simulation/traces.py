"""From a CSV file, however it was saved, to times and values. Pure."""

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

from tidelog.services.replay.simulation import csv_values as cells
from tidelog.services.replay.simulation.csv_values import BadTrace, Cell, DateOrder, Decimal
from tidelog.shared.decoding import decode_csv
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.formatting import count, timestamp

LARGEST_BYTES = 64 * 2**20
LONGEST_DAYS = 400

_SEPARATORS = "\t;|, "
_ROWS_LOOKED_AT = 300
_ONLY_ROW_SECONDS = 60
_NO_VALUE = {"", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "undefined"}
_PLAIN_TIME_TITLE = re.compile(
    r"((date|unix)[ _]?)?time([ _]?stamp)?|date|epoch|elapsed|when"
    r"|t|ts|s|secs?|seconds?|minutes?|hours?|days?|weeks?"
)
_TIME_TITLE = re.compile(rf"time|date|epoch|elapsed|^({_PLAIN_TIME_TITLE.pattern})$")
"""It also fits `updates` and `response time`."""
_EXAMPLE = "Each row needs a time and a number, such as 2026-01-31 09:00:00,94"


@dataclass(frozen=True)
class Hints:
    """What a user says, where the file does not."""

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
    separator = max(_SEPARATORS, key=lambda each: _fit(text[:100_000], each))
    rows = _split(text, separator)
    header, times_at, values_at = _layout(rows, hints.column)
    rows = _body(rows, header, times_at, notes)
    _check_width(rows, header, separator)
    if gaps := sum(row.at(values_at).lower() in _NO_VALUE for row in rows):
        notes.append(f"Left out {count(gaps, 'row')} with no value: the one before holds.")
        rows = [row for row in rows if row.at(values_at).lower() not in _NO_VALUE]
    if not rows:
        raise BadTrace(f"no row has a value. {_EXAMPLE}")
    times, values = ([Cell(row.line, row.at(at)) for row in rows] for at in (times_at, values_at))
    points = zip(
        cells.read_times(times, header.at(times_at), hints.date_order, hints.zone, notes),
        cells.read_numbers(values, hints.decimal, usual=separator == ","),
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
        rows = [_Row(reader.line_num, _joined([cell.strip() for cell in row])) for row in reader]
    except csv.Error as error:
        raise BadTrace(f"{error}. Is a quote left open?", reader.line_num) from None
    return [row for row in rows if row.cells]


def _joined(row: list[str]) -> list[str]:
    """A date and a time of day in two cells are one. Empty cells at the end are none."""
    pairs = [(index, one, other) for index, (one, other) in enumerate(pairwise(row))]
    for index, day, clock in [*pairs, *((index, other, one) for index, one, other in pairs)]:
        if ":" in clock and ":" not in day and cells.is_date(f"{day} {clock}"):
            row[index : index + 2] = f"{day} {clock}", ""
            break
    while row and not row[-1]:
        row.pop()
    return row


def _is_data(row: _Row) -> bool:
    if row.at(0).startswith("#"):
        return False
    numbers = sum(map(cells.is_number, row.cells))
    return numbers > 1 or (numbers == 1 and any(map(cells.is_time, row.cells)))


def _fit(text: str, separator: str) -> int:
    try:
        rows = _split(text, separator)[:_ROWS_LOOKED_AT]
    except BadTrace:
        return 0
    if separator == " ":
        # Or a date that cannot be read would pass for several numbers.
        rows = [row for row in rows if not any(map(_has_separator, row.cells))]
    return sum(map(_is_data, rows))


def _has_separator(cell: str) -> bool:
    return bool(re.search("[;|,]", cell)) and not (cells.is_number(cell) or cells.is_date(cell))


def _layout(rows: list[_Row], wanted: str | None) -> tuple[_Row, int, int]:
    """The row of titles, which may be empty, and the columns of the times and the values."""
    data = list(filter(_is_data, rows[:_ROWS_LOOKED_AT]))
    if not data:
        line = rows[min(1, len(rows) - 1)].line if rows else None
        raise BadTrace(f"{'no row can be read' if rows else 'it is empty'}. {_EXAMPLE}", line)
    width = Counter(len(row.cells) for row in data).most_common(1)[0][0]

    first = next(r for r in data if len(r.cells) == width)
    above = [r for r in takewhile(lambda r: r is not first, rows) if _could_be_titles(r, width)]
    titled = (r for r in above if any(_TIME_TITLE.search(cell.lower()) for cell in r.cells))
    header = ([_Row(0, []), *above, *titled])[-1]
    dated = [at for at in range(width) if _mostly(cells.is_time, [r.at(at) for r in data])]
    # A column of values may have more gaps than numbers.
    numeric = [
        at
        for at in range(max(width, len(header.cells)))
        if _mostly(cells.is_number, [r.at(at) for r in data if r.at(at).lower() not in _NO_VALUE])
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
    times_at = _times_among(dated, numeric, header, data)
    return header, times_at, _pick(header, [at for at in numeric if at != times_at], wanted)


def _mostly(test: Callable[[str], bool], texts: list[str]) -> bool:
    return 2 * sum(map(test, texts)) >= len(texts) > 0


def _times_among(dated: list[int], numeric: list[int], header: _Row, data: list[_Row]) -> int:
    def likeness(at: int) -> tuple[bool, ...]:
        title = header.at(at).lower()
        return (
            _mostly(cells.is_date, [row.at(at) for row in data]),
            bool(_PLAIN_TIME_TITLE.fullmatch(title)),
            at in dated,
            bool(_TIME_TITLE.search(title)),
        )

    best = max([*dated, *numeric], key=likeness)
    if any(likeness(best)[:-1]) or _is_in_order(best, data):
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
    filled = [Cell(row.line, row.at(column)) for row in data if cells.is_number(row.at(column))]
    try:
        numbers = cells.read_numbers(filled, None, usual=True)
    except BadTrace:
        return False
    ordered = sorted(numbers)
    return numbers in (ordered, ordered[::-1]) and 2 * len(set(numbers)) > len(numbers)


def _could_be_titles(row: _Row, width: int) -> bool:
    values = (cells.is_number(cell) or cells.is_time(cell) for cell in row.cells)
    return len(row.cells) >= min(width, 2) and not any(values)


def _is_index(header: _Row, data: list[_Row]) -> bool:
    firsts = [row.at(0) for row in data]
    counts = any(firsts == [str(n + start) for n in range(len(data))] for start in (0, 1))
    return counts and not _TIME_TITLE.search(header.at(0).lower()) and header.at(0) != "value"


def _pick(header: _Row, columns: list[int], wanted: str | None) -> int:
    titles = {at: header.at(at) or str(at + 1) for at in columns}
    name = (wanted or "value").strip().lower()
    found = [at for at, title in titles.items() if title.lower() == name]
    found = found or [at for at in columns if name == str(at + 1)]
    if len(found := found if found or wanted else columns) == 1:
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


def _body(rows: list[_Row], header: _Row, times_at: int, notes: list[str]) -> list[_Row]:
    """Without titles, comments, repeats of the header, and totals at the foot."""
    body = [
        row
        for row in rows
        if row.line > header.line and row.cells != header.cells and not row.at(0).startswith("#")
    ]

    def has_time(row: _Row) -> bool:
        text = row.at(times_at)
        return cells.is_time(text) or cells.is_number(text) or (text[:1].isdigit() and ":" in text)

    timed = [index for index, row in enumerate(body) if has_time(row)]
    if not timed:
        raise BadTrace(f"no row can be read. {_EXAMPLE}", header.line)
    if timed[0]:
        notes.append(f"Left out what comes before the first time, from line {body[0].line}.")
    if foot := body[timed[-1] + 1 :]:
        notes.append(f"Left out what follows the last time, from line {foot[0].line}.")
    return body[timed[0] : timed[-1] + 1]


def _check_width(rows: list[_Row], header: _Row, separator: str) -> None:
    """Or the cell after a decimal comma would be dropped, and the rest taken for the value."""
    if separator != ",":
        return
    widths = (len(row.cells) for row in rows if _is_data(row))
    width = len(header.cells) or min(widths, default=2)
    for row in rows:
        if len(row.cells) > width and cells.is_number(row.at(width)):
            raise BadTrace(
                f"it has {len(row.cells)} cells, and not {width}. "
                "A number with a comma in it needs quotes",
                row.line,
            )


def _in_order(
    points: list[tuple[Instant, float]], times: list[Cell], notes: list[str]
) -> list[tuple[Instant, float]]:
    values: dict[Instant, float] = {}
    clashes = []
    for (time, value), cell in zip(points, times, strict=True):
        if values.get(time, value) != value:
            clashes.append(cell)
        values[time] = value
    if clashes and len(clashes) * 10 > len(points):
        raise BadTrace(
            f"the time {clashes[0].text!r} comes again with another value, as "
            f"{count(len(clashes), 'row')} in all do. Keep one series, with its times in full",
            clashes[0].line,
        )
    if clashes:
        notes.append(
            f"{count(len(clashes), 'row')} gave a time another value, the first on line "
            f"{clashes[0].line}. The later one counts."
        )
    return sorted(values.items())


def _trace(rows: list[tuple[Instant, float]], notes: list[str]) -> Trace:
    """The last value holds for as long as is usual."""
    first, last = rows[0][0], rows[-1][0]
    if last - first > LONGEST_DAYS * 86400:
        raise BadTrace(
            f"it runs from {timestamp(first)} to {timestamp(last)}, which is over {LONGEST_DAYS} "
            "days. Check the first and last times, or use a part of it"
        )
    gaps = [later - earlier for (earlier, _), (later, _) in pairwise(rows)]
    return Trace(rows, last + median_low(gaps or [_ONLY_ROW_SECONDS]), notes)
