"""Readers of text, numbers, lists and maps.

A reader takes a place and returns its value, or raises ValueError with what is wrong there.
"""

import math
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import TypeVar
from urllib.parse import urlsplit

from tidelog.shared.manifests.diagnostics import Place, quote, suggest
from tidelog.shared.model.common.formatting import parse_duration

T = TypeVar("T")
Reader = Callable[[Place], T]

INT32 = 2**31 - 1
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_NUMBER = re.compile(r"[-+]?(?:\d+(?:_\d+)*(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)


class AlreadyReported(Exception):
    """A value could not be read, and the report already says why."""


def refusal(at: Place, message: str) -> AlreadyReported:
    """Report an error. Raise the result to stop reading."""
    at.error(message)
    return AlreadyReported()


def read(at: Place, reader: Reader[T]) -> T:
    if at.node.repeats:
        at.error(
            f"is also given on line {at.node.repeats}. Remove one, or put --- between resources"
        )
    try:
        if not at.node.tag:
            return reader(at)
        at.error("has a YAML tag, which means nothing here. Quote text that starts with !")
    except ValueError as error:
        at.error(str(error))
    raise AlreadyReported


def optional(at: Place, reader: Reader[T]) -> T | None:
    return read(at, reader) if at.given else None


def _wrong_shape(at: Place, wanted: str) -> ValueError:
    shapes: dict[type, str] = {str: "a single value", list: "a list", dict: "a map"}
    found = shapes.get(type(at.node.value), "empty")
    return ValueError(f"is {found}, and must be {wanted}")


def entries(at: Place) -> Collection[str]:
    if not isinstance(at.node.value, dict):
        raise _wrong_shape(at, "a map. Write `name: value`, with a space, indented below it")
    return at.node.value


def items(at: Place) -> list[Place]:
    if not isinstance(at.node.value, list):
        raise _wrong_shape(at, "a list. Write [a, b], or start each item with `- `")
    return [at[index] for index in range(len(at.node.value))]


def any_text(at: Place) -> str:
    if not isinstance(at.node.value, str):
        raise _wrong_shape(at, "a single value. If it is text, put it in quotes")
    return at.node.value


def text(at: Place) -> str:
    if "\0" in any_text(at):
        raise ValueError("has a NUL character, which no program can be given. Remove it")
    return at.text


def matching(pattern: str, rule: str) -> Reader[str]:
    form = re.compile(pattern, re.ASCII)

    def reader(at: Place) -> str:
        if not form.fullmatch(text(at)):
            raise ValueError(f"{quote(at.text)} is not allowed. Write {rule}")
        return at.text

    return reader


def or_empty(reader: Reader[str]) -> Reader[str]:
    """A reader that also accepts the empty string, which Kubernetes treats as unset."""
    return lambda at: reader(at) if text(at) else ""


def choice(*options: str, unsupported: Collection[str] = ()) -> Reader[str]:
    """A reader of an enum. `unsupported` are values that Kubernetes, Argo or AWS also allows."""
    named = ", ".join(option for option in options if option)

    def reader(at: Place) -> str:
        word = text(at)
        if word in options:
            return word
        if word in unsupported:
            raise ValueError(f"{word} is not supported. Tidelog has {named}")
        hint = suggest(word, options, f"Write one of {named}", 0.6)
        raise ValueError(f"{quote(word)} is not a known value. {hint}")

    return reader


def boolean(at: Place) -> bool:
    if text(at).lower() not in BOOLEANS:
        raise ValueError(f"{quote(at.text)} is neither true nor false. Write one of those")
    return BOOLEANS[at.text.lower()]


def is_number(at: Place) -> bool:
    return bool(_NUMBER.fullmatch(at.text))


def number(at: Place) -> float:
    word = text(at)
    if not is_number(at) or not math.isfinite(float(word)):
        raise ValueError(
            f"{quote(word)} is not a finite number. Write it as 3 or 0.5, with no unit"
        )
    if re.fullmatch(r"[-+]?0\d+", word) and abs(float(word)) > 7:
        raise ValueError(f"{quote(word)} is octal to some tools. Write it with no leading zero")
    return float(word)


def integer(minimum: int = 0, maximum: int = INT32) -> Reader[int]:
    def reader(at: Place) -> int:
        value = number(at) if is_number(at) else math.nan
        if not (value.is_integer() and minimum <= value <= maximum):
            raise ValueError(
                f"{quote(text(at))} is not allowed. "
                f"Write a whole number from {minimum} to {maximum}"
            )
        return int(value)

    return reader


def duration(at: Place) -> float:
    word = text(at)
    seconds = number(at) if is_number(at) else parse_duration(word)
    if seconds is None or not 0 <= seconds <= INT32:
        raise ValueError(
            f"{quote(word)} is not a duration. Write seconds from 0 to {INT32}, or 90s, 2m or 1h30m"
        )
    return seconds


def list_of(reader: Reader[T]) -> Reader[tuple[T, ...]]:
    def read_list(at: Place) -> tuple[T, ...]:
        places, values = items(at), []
        for place in places:
            with suppress(AlreadyReported):
                values.append(read(place, reader))
        if len(values) < len(places):
            raise AlreadyReported
        return tuple(values)

    return read_list


def map_of(reader: Callable[[str, Place], T]) -> Reader[dict[str, T]]:
    """A reader of a map. `reader` is called with each key and its value."""

    def read_map(at: Place) -> dict[str, T]:
        keys, values = entries(at), {}
        for key in keys:
            with suppress(AlreadyReported):
                values[key] = read(at[key], partial(reader, key))
        if len(values) < len(keys):
            raise AlreadyReported
        return values

    return read_map


def unique(at: Place, names: list[str], field: str) -> None:
    """Report each item of a list whose field repeats an earlier item's."""
    seen = set()
    for index, name in enumerate(names):
        if name and name in seen:
            at[index][field].error(f"{quote(name)} is used twice. Give each its own")
        seen.add(name)


def items_if_list(at: Place) -> list[Place]:
    """For looking ahead. Any other shape is reported when the field is read."""
    value = at.node.value
    return [at[index] for index in range(len(value))] if isinstance(value, list) else []


def is_url(url: str, schemes: Collection[str] = ("http", "https")) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in schemes and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
