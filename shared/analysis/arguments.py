"""Substitutes `{{args.NAME}}` in every string of a struct."""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

PLACEHOLDER = re.compile(r"\{\{ *args\.([^{}\s]+) *\}\}")


def placeholder(name: str) -> str:
    return f"{{{{args.{name}}}}}"


def mentioned(value: object) -> set[str]:
    """The names of the arguments that the value's strings refer to."""
    names: set[str] = set()
    map_text(msgspec.to_builtins(value), lambda text: names.update(PLACEHOLDER.findall(text)))
    return names


def fill(value: T, arguments: Mapping[str, str]) -> T:
    """A copy with these arguments substituted. Other placeholders are left as they are."""

    def substitute(text: str) -> str:
        return PLACEHOLDER.sub(lambda found: arguments.get(found[1], found[0]), text)

    return msgspec.convert(map_text(msgspec.to_builtins(value), substitute), type(value))


def map_text(data: Any, change: Callable[[str], object]) -> Any:
    match data:
        case str():
            return change(data)
        case list() | tuple():
            return [map_text(item, change) for item in data]
        case dict():
            return {key: map_text(item, change) for key, item in data.items()}
    return data
