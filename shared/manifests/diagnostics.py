"""Where in a file something is, and what is wrong there."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice
from unicodedata import normalize

from tidelog.shared.manifests.syntax import Node

MOST_ERRORS = 100
MOST_WARNINGS = 1000
_PLAIN_KEY = re.compile(r"[-\w]{1,80}", re.ASCII)


class Enough(Exception):
    """Nobody would read more errors than these."""


@dataclass
class Report:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Borrowed(Node):
    """A node of a manifest that was made from a template. It is reported as the template's."""

    file: str = ""
    path: str = ""


@dataclass(slots=True)
class Place:
    """A field of a file. One that the file leaves out has the line of the nearest that it gives."""

    report: Report
    file: str
    node: Node
    path: str = ""

    def __getitem__(self, step: str | int) -> "Place":
        value, child = self.node.value, None
        if isinstance(step, int):
            path = f"{self.path}[{step}]"
            if isinstance(value, list) and step < len(value):
                child = value[step]
        else:
            plain = _PLAIN_KEY.fullmatch(step)
            path = f"{self.path}.{step}".lstrip(".") if plain else f"{self.path}[{quote(step)}]"
            if isinstance(value, dict):
                child = value.get(step)
        if isinstance(child, Borrowed):
            return Place(self.report, child.file, child, child.path)
        if isinstance(self.node, Borrowed):
            return Place(self.report, self.file, Borrowed(None, self.node.line), self.path)
        return Place(self.report, self.file, child or Node(None, self.node.line), path)

    def unnamed(self, key: str) -> "Place":
        """A key's line, under this place's name: the key may be a stray piece of a secret."""
        return Place(self.report, self.file, self[key].node, self.path)

    def saying(self, text: str | None) -> "Place":
        """The same place, with another value."""
        return Place(self.report, self.file, Node(text, self.node.line, quoted=True), self.path)

    @property
    def given(self) -> bool:
        return self.node.value is not None

    @property
    def text(self) -> str:
        """What it says, unchecked."""
        return self.node.value if isinstance(self.node.value, str) else ""

    @property
    def line(self) -> str:
        return f"{self.file}:{self.node.line}"

    def say(self, message: str) -> str:
        """One line that is safe for a terminal, whichever of a file's names it has."""
        words = ": ".join(part for part in (self.line, self.path, message) if part)
        return words if words.isprintable() else "".join(map(_escaped, words))

    def error(self, message: str) -> None:
        if len(self.report.errors) == MOST_ERRORS:
            self.report.errors.append(f"{self.line}: there are more errors. Fix these first")
            raise Enough
        self.report.errors.append(self.say(message))

    def warn(self, message: str) -> None:
        warnings = self.report.warnings
        if len(warnings) < MOST_WARNINGS:
            warnings.append(self.say(message))
        elif len(warnings) == MOST_WARNINGS:
            warnings.append(f"{self.line}: there are more warnings. Check fewer files at a time")


def _escaped(character: str) -> str:
    return character if character.isprintable() else repr(character)[1:-1]


def quote(text: str) -> str:
    """A user's text, short and safe for a terminal."""
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def nearest(word: str, names: Iterable[str], likeness: float = 0.7) -> str | None:
    # Comparing is slow, and the names may be the file's own.
    by_lower_case = {name.lower(): name for name in islice(names, 100)}
    near = get_close_matches(
        normalize("NFKC", word[:80]).lower(), by_lower_case, n=1, cutoff=likeness
    )
    return by_lower_case[near[0]] if near else None
