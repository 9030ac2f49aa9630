"""Printing changes to resources and their fields."""

import json
from collections.abc import Iterator

import click

from tidelog.cli.client import Json
from tidelog.cli.terminal import safe

_MARKS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow")}
_MAX_VALUE_LENGTH = 100


def diff_lines(items: list[Json]) -> Iterator[str]:
    for item in items:
        mark, colour = _MARKS[item["change"]]
        yield click.style(safe(f"{mark} {qualified_name(item)}"), fg=colour)
        yield from (f"    {line}" for line in field_lines(item["fields"]))


def field_lines(fields: list[Json]) -> Iterator[str]:
    for field in fields:
        yield safe(f"{field['field']}: {_value(field['from'])} -> {_value(field['to'])}")


def qualified_name(item: Json) -> str:
    """`Kind/name`, plus the namespace unless that is the default."""
    where = f" (in {item['namespace']})" if item["namespace"] not in {"", "default"} else ""
    return f"{item['resource']}{where}"


def _value(value: object) -> str:
    text = "(none)" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[:_MAX_VALUE_LENGTH]}..."
