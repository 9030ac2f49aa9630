"""Printing changes to resources and their fields."""

import difflib
import json
from collections.abc import Iterator

import click

from tidelog.cli.client import Json
from tidelog.cli.terminal import safe

_MARKS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow")}
_MAX_VALUE_LENGTH = 100


def diff_lines(items: list[Json], *, whole: bool = False) -> Iterator[str]:
    for item in items:
        mark, colour = _MARKS[item["change"]]
        note = f": {item['note']}" if "note" in item else ""
        yield click.style(safe(f"{mark} {qualified_name(item)}{note}"), fg=colour)
        lines = (_whole_field_lines if whole else field_lines)(item["fields"])
        yield from (f"    {line}" for line in lines)


def _whole_field_lines(fields: list[Json]) -> Iterator[str]:
    """Like `field_lines`, but a value that it would cut short is compared line by line."""
    for field in fields:
        old, new = field["from"], field["to"]
        if not (_value(old).endswith("...") or _value(new).endswith("...")):
            yield from field_lines([field])
            continue
        yield safe(f"{field['field']}:")
        lines = list(difflib.unified_diff(_as_lines(old), _as_lines(new), lineterm=""))[2:]
        yield from (safe(f"  {line}") for line in lines)


def _as_lines(value: object) -> list[str]:
    import yaml

    if isinstance(value, str):
        return value.split("\n")
    return [] if value is None else yaml.safe_dump(value, sort_keys=False).splitlines()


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
