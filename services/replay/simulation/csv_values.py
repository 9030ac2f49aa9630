"""Parses the times and numbers of a CSV file, in the formats of spreadsheets and databases.

A whole column is read at once, because a single cell is often ambiguous: 01/02/2024, 1,234.
"""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from math import isfinite
from typing import Literal, NamedTuple

from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.formatting import parse_duration

DateOrder = Literal["dmy", "mdy"]
Decimal = Literal["point", "comma"]


class Cell(NamedTuple):
    line: int
    text: str


class BadTrace(Exception):
    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem)
        self.line = line


_NUMBER = re.compile(r"[-+]?(?=[.,]?[0-9])[0-9.,]{1,40}(?:[eE][-+]?[0-9]{1,3})?")
_GROUPED = re.compile(r"(?<=[0-9])[\s'\u2019](?=[0-9]{3}(?![0-9]))")
_WITH_POINT = re.compile(
    r"[-+]?([0-9]*|[1-9][0-9]{0,2}(,[0-9]{2,3})*,[0-9]{3})(\.[0-9]*)?([eE].*)?"
)
_SWAP = str.maketrans(".,", ",.")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = r"(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap]\.?m\.?)?"
_ZONE = r"(?P<utc>z|utc|gmt)?\s*(?P<offset>[-+]\d\d?(?::?\d\d)?)?(?: ?(?P<name>[a-z]{3,4}))?"
_PART, _SHORT = r"(?:\d{4}|\d\d?|[a-z]{3,9})", r"(?:\d\d?|[a-z]{3,9})"
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>{_PART})(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?"
    rf"(?P<b>{_SHORT})(?:st|nd|rd|th)?[-/., ]{{1,2}}"
    rf"(?P<c>\d{{1,4}})(?:(?:t|:|,? +(?:@ |at )?){_CLOCK}\s*{_ZONE})?",
    re.ASCII,
)
_COMPACT = re.compile(
    r"((?:19|20)\d\d)(0\d|1[012])([0-3]\d)(?:[t ]?(\d\d):?(\d\d)(?::?(\d\d))?(z?))?", re.ASCII
)
_YEAR_LAST = re.compile(r"([a-z]{3} [a-z]{3}) +(\d\d?) (\d\d:.+) (\d{4})", re.ASCII)
_TIME_OF_DAY = re.compile(_CLOCK, re.ASCII)
_UNITS = {
    "ms|msecs?|millis(econds?)?": 0.001,
    "s|sec(ond)?s?": 1,
    "m|min(ute)?s?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": 86400,
    "weeks?": 7 * 86400,
}
_SPREADSHEET_DAYS = (20_000, 80_000)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001 - it is in the trace's zone
_YEAR_3000 = 32_503_680_000


def _normalize_number(text: str) -> str:
    return _GROUPED.sub("", text.replace("\u2212", "-").removesuffix("%").strip().lstrip("'"))


def _normalize_date(date: str) -> str:
    """Lower-case a date, and move the year before the time if it is in the format of `date`."""
    date = date.lower()
    return match.expand(r"\1 \2 \4 \3") if (match := _YEAR_LAST.fullmatch(date)) else date


def is_number(text: str) -> bool:
    return (
        bool(_NUMBER.fullmatch(_normalize_number(text))) and text.count(".") * text.count(",") < 4
    )


def is_date(text: str) -> bool:
    text = _normalize_date(text)
    return bool(_DATE.fullmatch(text) or (not text.isdigit() and _COMPACT.fullmatch(text)))


def is_time_of_day(text: str) -> bool:
    return bool(_TIME_OF_DAY.fullmatch(text.lower()))


def is_time(text: str) -> bool:
    """Whether it is a date, a time of day or a duration. A bare number does not count."""
    return is_date(text) or is_time_of_day(text) or parse_duration(text) is not None


def read_numbers(
    cells: Sequence[Cell], decimal: Decimal | None, *, assume_point: bool
) -> list[float]:
    """Parse a column. With `assume_point`, an ambiguous 1.234 has a decimal point."""
    texts = [_normalize_number(cell.text) for cell in cells]
    for cell, text in zip(cells, texts, strict=True):
        if not _NUMBER.fullmatch(text):
            raise BadTrace(f"{cell.text!r} is not a number. Correct it, or leave it out", cell.line)
    readings = {"point": texts, "comma": [text.translate(_SWAP) for text in texts]}
    first_invalid = {
        separator: next(
            (c for c, t in zip(cells, own, strict=True) if not _WITH_POINT.fullmatch(t)), None
        )
        for separator, own in readings.items()
    }
    marked = next((cell for cell in cells if {".", ","} & set(cell.text)), None)
    fits_both = decimal is None and not any(first_invalid.values())
    if fits_both and marked and ("," in marked.text or not assume_point):
        raise BadTrace(
            f"{marked.text!r} could have a decimal or a thousands separator. "
            "Give --decimal point or --decimal comma",
            marked.line,
        )
    separator = decimal or (
        "comma" if first_invalid["point"] and not first_invalid["comma"] else "point"
    )
    if invalid := first_invalid[separator]:
        raise BadTrace(
            f"{invalid.text!r} is not a number with a decimal {separator}. "
            "Write them all in one way",
            invalid.line,
        )
    numbers = [float(text.replace(",", "")) for text in readings[separator]]
    for cell, number in zip(cells, numbers, strict=True):
        if not isfinite(number) or abs(number) > 1e30:
            raise BadTrace(f"{cell.text!r} is too large", cell.line)
    return numbers


def read_times(
    cells: Sequence[Cell], title: str, order: DateOrder | None, zone: tzinfo, notes: list[str]
) -> list[Instant]:
    texts = [Cell(cell.line, _normalize_date(cell.text)) for cell in cells]
    if all(_COMPACT.fullmatch(cell.text) for cell in texts):
        texts = [Cell(cell.line, _expand_compact_date(cell.text)) for cell in texts]
    read: Callable[[str], float | None]
    if is_number(texts[0].text) and not is_date(texts[0].text):
        times = _numeric_times(read_numbers(cells, None, assume_point=True), title, zone, notes)
    else:
        if is_time_of_day(texts[0].text):
            read = _time_of_day
        elif is_date(texts[0].text):
            read = _date_reader(order or _order_of(texts), zone)
        else:
            read = parse_duration
        times = []
        for cell, lowered in zip(cells, texts, strict=True):
            if (time := read(lowered.text)) is None:
                raise BadTrace(
                    f"{cell.text!r} is not a time, or not one like the first. "
                    "Write it as 2026-01-31 09:00:00, say",
                    cell.line,
                )
            past_midnight = read is _time_of_day and times and time < times[-1] - 43200
            times.append(
                time + 86400 * round((times[-1] - time) / 86400) if past_midnight else time
            )
    for cell, time in zip(cells, times, strict=True):
        if not 0 <= time < _YEAR_3000:
            raise BadTrace(f"the time {cell.text!r} is not between 1970 and 3000", cell.line)
    return times


def _expand_compact_date(text: str) -> str:
    match = _COMPACT.fullmatch(text)
    assert match
    year, month, day, hour, minute, second, utc = match.groups("00")
    return f"{year}-{month}-{day} {hour}:{minute}:{second}{utc.strip('0')}"


def _numeric_times(
    numbers: list[float], title: str, zone: tzinfo, notes: list[str]
) -> list[Instant]:
    """Interpret numbers as epoch times (s to ns), spreadsheet day counts, or elapsed time."""
    low, high = min(numbers), max(numbers)
    for unit in (1e9, 1e6, 1e3):
        if low >= 1e8 * unit:
            return [number / unit for number in numbers]
    words = re.findall(r"[a-z]+", title.lower())
    is_days = _SPREADSHEET_DAYS[0] < low <= high < _SPREADSHEET_DAYS[1]
    if is_days and ("date" in words or any(number % 1 for number in numbers)):
        notes.append("The times were read as a spreadsheet's count of days.")
        days = (timedelta(seconds=round(number * 86400)) for number in numbers)
        return [(_SPREADSHEET_EPOCH + each).replace(tzinfo=zone).timestamp() for each in days]
    named = (size for word in words for unit, size in _UNITS.items() if re.fullmatch(unit, word))
    size = next(named, 1) if low < 1e8 else 1
    return [number * size for number in numbers]


def _time_of_day(text: str) -> float | None:
    match = _TIME_OF_DAY.fullmatch(text)
    return _seconds(match) if match else None


def _seconds(match: re.Match[str]) -> float | None:
    hour, minute = int(match["h"] or 0), int(match["m"] or 0)
    second = float((match["s"] or "0").replace(",", "."))
    if minute > 59 or second >= 61 or (match["half"] and hour > 12):
        return None
    if match["half"]:
        hour = hour % 12 + 12 * match["half"].startswith("p")
    return hour * 3600 + minute * 60 + second


def _order_of(cells: Sequence[Cell]) -> DateOrder:
    ambiguous = None
    for cell in cells:
        match = _DATE.fullmatch(cell.text)
        if match and len(match["a"]) <= 2 and (match["a"] + match["b"]).isdigit():
            first, second = int(match["a"]), int(match["b"])
            if second > 12:
                return "mdy"
            if first > 12 or match["mark"] == ".":
                return "dmy"
            ambiguous = ambiguous or (cell if first != second else None)
    if ambiguous:
        raise BadTrace(
            f"{ambiguous.text!r} could have the day or the month first. "
            "Give --date-order dmy or --date-order mdy",
            ambiguous.line,
        )
    return "dmy"


def _date_reader(order: DateOrder, zone: tzinfo) -> Callable[[str], float | None]:
    last = 0.0

    def read(text: str) -> float | None:
        nonlocal last
        match = _DATE.fullmatch(text)
        if not match or (seconds := _seconds(match)) is None or seconds > 86400:
            return None
        try:
            day = datetime(*_year_month_day(match, order), tzinfo=_zone(match) or zone)
            moment = day + timedelta(seconds=seconds)
            # When clocks go back an hour comes twice, and only the order of the rows tells which.
            first, second = moment.timestamp(), moment.replace(fold=1).timestamp()
        except (ValueError, OverflowError):
            return None
        if match["name"] and not _zone(match):
            return _in_named_zone(moment, match["name"].upper())
        last = second if first <= last < second else first
        return last

    return read


def _in_named_zone(moment: datetime, name: str) -> float:
    """Abbreviations such as CST are ambiguous, so one must match the zone of --time-zone."""
    for each in (moment, moment.replace(fold=1)):
        if each.tzname() == name:
            return each.timestamp()
    raise BadTrace(
        f"it has times in {name}, which {moment.tzinfo} was not in then. "
        "Give --time-zone, with a name such as Europe/Berlin"
    )


def _year_month_day(match: re.Match[str], order: DateOrder) -> tuple[int, int, int]:
    a, b, c = match["a"], match["b"], match["c"]
    if a.isdigit() and len(a) > 2:
        year, month, day = a, b, c
    elif a.isalpha() or (order == "mdy" and b.isdigit()):
        year, month, day = c, a, b
    else:
        year, month, day = c, b, a
    century = 0 if len(year) > 2 else 2000 if int(year) < 70 else 1900
    number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
    return century + int(year), number, int(day)


def _zone(match: re.Match[str]) -> tzinfo | None:
    if not (offset := match["offset"]):
        return UTC if match["utc"] else None
    digits = offset[1:].replace(":", "")
    hours, minutes = (digits[:-2], digits[-2:]) if len(digits) > 2 else (digits, "0")
    sign = -1 if offset[0] == "-" else 1
    return timezone(sign * timedelta(hours=int(hours), minutes=int(minutes)))
