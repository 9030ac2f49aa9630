"""What `get -o` takes, and printing whole objects in those formats."""

import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from tidelog.cli.client import Json
from tidelog.cli.terminal import (
    GrowingTable,
    print_data,
    print_json_line,
    safe_output,
    say,
    warn,
)

if TYPE_CHECKING:
    from tidelog.cli.output.templates import JsonPath

_TABLES = (None, "wide", "name")
_FORMS = "wide, yaml, json, name, jsonpath=TEMPLATE or custom-columns=TITLE:PATH,..."


class Printer:
    """Prints JSON or YAML. The subclasses print the other formats."""

    def __init__(self, form: str) -> None:
        self._form = form

    def print(self, document: Json, _items: Sequence[Json]) -> None:
        print_data(document, self._form)

    def print_update(self, item: Json) -> None:
        if self._form == "json":
            print_json_line(item)
        else:
            say("---")
            print_data(item, "yaml")


class JsonPathPrinter(Printer):
    def __init__(self, text: str) -> None:
        from tidelog.cli.output.templates import parse_template

        self._text, self._template = text, parse_template(text)

    def print(self, document: Json, items: Sequence[Json]) -> None:
        if re.search(r"\bdata\b", self._text) and any(i.get("kind") == "Secret" for i in items):
            warn(["Tidelog never shows a Secret's values. A pod that uses it can print them."])
        text = self._template.render(document)
        click.echo(
            safe_output(text) if sys.stdout.isatty() else text.encode(errors="replace"), nl=False
        )

    def print_update(self, item: Json) -> None:
        self.print(item, [item])


class ColumnPrinter(Printer):
    def __init__(self, text: str, *, headers: bool) -> None:
        from tidelog.cli.output.templates import JsonPath

        # A comma inside brackets belongs to the path.
        columns = [each.partition(":") for each in re.split(r",(?![^\[]*\])", text)]
        if not all(path for _, _, path in columns):
            raise ValueError("write each column as TITLE:PATH, such as NAME:.metadata.name")
        self._paths = [JsonPath(path) for _, _, path in columns]
        self._table = GrowingTable([title for title, _, _ in columns], headers=headers)

    def print(self, _document: Json, items: Sequence[Json]) -> None:
        self._table.add([[_cell(path, item) for path in self._paths] for item in items])

    def print_update(self, item: Json) -> None:
        self.print(item, [item])


def _cell(path: "JsonPath", item: Any) -> str:
    from tidelog.cli.output.templates import as_text

    return ",".join(map(as_text, found)) if (found := path.find(item)) else "<none>"


def printer_for(output: str | None, *, headers: bool) -> Printer | None:
    """None for a format that is made from the gateway's rows."""
    if output in _TABLES:
        return None
    form, _, text = (output or "").partition("=")
    try:
        if output in {"json", "yaml"}:
            return Printer(form)
        if form == "jsonpath" and text:
            return JsonPathPrinter(text)
        if form == "custom-columns" and text:
            return ColumnPrinter(text, headers=headers)
    except ValueError as error:
        raise click.BadParameter(f"{error}.", param_hint="-o") from None
    instead = " Such as: -o jsonpath='{.items[*].metadata.name}'" if "template" in form else ""
    raise click.BadParameter(f"{form!r} is not one of {_FORMS}{instead}", param_hint="-o")
