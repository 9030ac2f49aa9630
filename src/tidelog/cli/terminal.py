"""Printing to the terminal. Users' text goes through `safe`, which escapes control characters."""

import json
import re
import textwrap
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import IO, Any

import click

_COLOUR = re.compile(r"(\x1b\[[0-9;]*m|\r?\n|\t)")


def safe(text: str) -> str:
    """Escape every control character, including newlines."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def safe_output(text: str) -> str:
    """Like `safe`, but keep newlines, tabs and colours. For a pod's output."""
    return "".join(part if _COLOUR.fullmatch(part) else safe(part) for part in _COLOUR.split(text))


def say(line: str = "") -> None:
    """Print a line to standard output."""
    click.echo(safe(line))


def note(line: str) -> None:
    """Print a line to standard error."""
    click.echo(safe(line), err=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"Warning: {warning}")


class Failure(click.ClickException):
    """Ends the command with exit status 1, and prints a line for each error."""

    def __init__(self, *errors: str) -> None:
        super().__init__("\n".join(errors))
        self.errors = list(errors)

    def conclude(self, sentence: str) -> None:
        """Add a closing sentence: on the same line after one error, on its own after several."""
        if len(self.errors) > 1:
            self.errors.append(sentence)
        elif (error := self.errors[0]).endswith((".", "?")):
            self.errors = [f"{error} {sentence}"]
        else:
            self.errors = [f"{error}. {sentence}"]

    def show(self, file: IO[Any] | None = None) -> None:
        *first, last = self.errors
        for error in first:
            note(error)
        note(f"Error: {last}")


def print_data(data: object, form: str) -> None:
    """Print as JSON or YAML. Both formats escape control characters themselves."""
    if form == "json":
        click.echo(json.dumps(data, indent=2))
        return
    import yaml

    class Dumper(yaml.SafeDumper):
        pass

    # Quote strings that YAML 1.2 reads as numbers. PyYAML follows 1.1, and would leave them bare.
    Dumper.add_implicit_resolver(
        "!number", re.compile(r"[-+]?(\.?[0-9]|\.inf|\.nan)[\w.+-]*$"), None
    )
    click.echo(yaml.dump(data, Dumper=Dumper, sort_keys=False, width=2**20), nl=False)


def print_json_line(data: object) -> None:
    click.echo(json.dumps(data))


def wrapped(text: str, width: int, first_indent: str, indent: str) -> list[str]:
    """Wrap at spaces only, so that a name or a URL stays whole."""
    return textwrap.wrap(
        safe(text),
        max(width, 40),
        initial_indent=first_indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def aligned(rows: Iterable[Sequence[str]], gap: int = 3) -> list[str]:
    """Align cells in columns, like elastic tab stops: a shorter row ends a column's block."""
    lines = [[safe(cell) for cell in row] for row in rows]
    for column in range(max(map(len, lines), default=0) - 1):
        for padded, run in groupby(lines, key=lambda line: len(line) > column + 1):
            block = list(run) if padded else []
            width = max((len(line[column]) for line in block), default=0) + gap
            for line in block:
                line[column] = line[column].ljust(width)
    return ["".join(line).rstrip() for line in lines]


def print_rows(rows: Iterable[Sequence[str]], gap: int = 3) -> None:
    if lines := aligned(rows, gap):
        click.echo("\n".join(lines))


class GrowingTable:
    """A table that is printed as its rows arrive. Columns can widen, but never shrink."""

    def __init__(self, titles: Sequence[str], *, headers: bool) -> None:
        self._pending_headers = [titles] if headers else []
        self._widths = [0] * len(titles)

    def add(self, rows: Sequence[Sequence[str]]) -> None:
        lines = [[safe(cell) for cell in row] for row in (*self._pending_headers, *rows)]
        self._pending_headers = []
        for line in lines:
            self._widths = [max(w, len(cell)) for w, cell in zip(self._widths, line, strict=True)]
        for line in lines:
            click.echo("   ".join(map(str.ljust, line, self._widths)).rstrip())
