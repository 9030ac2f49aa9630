"""Influx line protocol, turned into the objects that a JSON message would hold.

    measurement,tag=value field=1.5,other=2i 1798171200000000000

A field is a sample named `measurement_field`, or just `measurement` if it is called `value`.
"""

import re
from collections.abc import Iterator
from typing import Any

_KEY = r"(?:\\[ ,=]|[^ ,=\n])++"
_FIELD = rf'({_KEY})=("(?:\\.|[^"\\])*+"|[^ ,"\r\n]++)'
_TAG = rf",({_KEY})=((?:\\[ ,=]|[^ ,\n])++)"
_FIELDS, _TAGS = re.compile(_FIELD, re.DOTALL), re.compile(_TAG)
# A string field may span lines. A line that does not parse is captured as `bad`.
# `(?>X*)` stands for `X*+`, which Python before 3.11.5 gets wrong if X fails partway.
_LINE = re.compile(
    rf"\s*+(?:#[^\n]*+|(?P<measurement>(?:\\[ ,]|[^ ,\n])++)(?P<tags>(?>(?:{_TAG})*)) ++"
    rf"(?P<fields>{_FIELD}(?>(?:,{_FIELD})*))"
    r"(?: ++(?P<time>-?[0-9]{1,19}+))?[ \r]*+(?:\n|\Z)"
    r"|(?P<bad>[^\n]++)|\Z)",
    re.DOTALL,
)
_NUMBER = re.compile(r"([-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)[iu]?")
_BOOLEANS = {"t": 1.0, "true": 1.0, "f": 0.0, "false": 0.0}
_ESCAPE = re.compile(r"\\([ ,=])")

NOT_A_LINE = "a line is not Influx line protocol; write measurement,tag=value field=1.5"


def is_line_protocol(data: bytes) -> bool:
    return data[:64].lstrip(b"\xef\xbb\xbf \t\r\n")[:1] not in b'{["' and b"=" in data


def read_lines(text: str) -> Iterator[dict[str, Any] | ValueError]:
    """Yield a sample for each non-string field, and an error for each bad line."""
    for line in _LINE.finditer(text):
        if line["bad"]:
            yield ValueError(NOT_A_LINE)
        elif line["measurement"]:
            measurement = _unescape(line["measurement"])
            tags = {_unescape(key): _unescape(value) for key, value in _TAGS.findall(line["tags"])}
            time = _seconds(int(line["time"])) if line["time"] else None
            for field in _FIELDS.finditer(line["fields"]):
                key, value = _unescape(field[1]), field[2]
                name = measurement if key == "value" else f"{measurement}_{key}"
                if not value.startswith('"'):
                    yield {"name": name, "value": _value(value), "dimensions": tags, "time": time}


def _unescape(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text


def _value(text: str) -> float | str:
    number = _NUMBER.fullmatch(text)
    return float(number[1]) if number else _BOOLEANS.get(text.lower(), text)


def _seconds(time: int) -> float:
    """Convert a timestamp to seconds. Its precision is not stated, so infer it from its size."""
    for exponent in (0, 3, 6):
        if abs(time) < 10 ** (exponent + 11):
            return float(time / 10**exponent)
    return time / 10**9
