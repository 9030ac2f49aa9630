"""All that the verbs print. Users' text passes through `safe`, so it cannot drive a terminal."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import IO, Any

import click

_COLOUR = re.compile(r"(\x1b\[[0-9;]*m|\r?\n|\t)")


def safe(text: str) -> str:
    """One line, with each control character written as its escape."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def safe_output(text: str) -> str:
    """The same for a program's output, which keeps its lines, tabs and colours."""
    return "".join(part if odd % 2 else safe(part) for odd, part in enumerate(_COLOUR.split(text)))


def say(line: str = "") -> None:
    click.echo(safe(line))


def note(line: str) -> None:
    click.echo(safe(line), err=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"Warning: {warning}")


class Failure(click.ClickException):
    """Exit status 1, with a line for each error."""

    def __init__(self, *errors: str) -> None:
        super().__init__("\n".join(errors))
        self.errors = list(errors)

    def conclude(self, sentence: str) -> None:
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
    """As JSON or YAML. Both escape control characters themselves."""
    if form == "json":
        click.echo(json.dumps(data, indent=2))
        return
    import yaml

    class Dumper(yaml.SafeDumper):
        pass

    # Text that YAML 1.2 takes for a number, and that PyYAML's 1.1 would not think to quote.
    Dumper.add_implicit_resolver(
        "!number", re.compile(r"[-+]?(\.?[0-9]|\.inf|\.nan)[\w.+-]*$"), None
    )
    click.echo(yaml.dump(data, Dumper=Dumper, sort_keys=False, width=2**20), nl=False)


def print_json_line(data: object) -> None:
    click.echo(json.dumps(data))


def aligned(rows: Iterable[Sequence[str]], gap: int = 3) -> list[str]:
    """Line cells up as elastic tab stops do: a column ends at a row that has no cell after it."""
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
    """A table whose rows come over time. Its columns widen, and never shrink."""

    def __init__(self, titles: Sequence[str], *, headers: bool) -> None:
        self._waiting = [titles] if headers else []
        self._widths = [0] * len(titles)

    def add(self, rows: Sequence[Sequence[str]]) -> None:
        lines = [[safe(cell) for cell in row] for row in (*self._waiting, *rows)]
        self._waiting = []
        for line in lines:
            self._widths = [max(w, len(cell)) for w, cell in zip(self._widths, line, strict=True)]
        for line in lines:
            click.echo("   ".join(map(str.ljust, line, self._widths)).rstrip())
