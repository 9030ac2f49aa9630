"""Errors and warnings, each with the file, line and field that it is about."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice
from unicodedata import normalize

from tidelog.shared.manifests.syntax import Node

MAX_ERRORS = 100
MAX_WARNINGS = 1000
_PLAIN_KEY = re.compile(r"[-\w]{1,80}", re.ASCII)


class TooManyErrors(Exception):
    """Stops the reading once MAX_ERRORS errors have been reported."""


@dataclass
class Report:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(slots=True)
class TemplateNode(Node):
    """A node of a generated manifest. Errors in it point to the template's file and field."""

    file: str = ""
    path: str = ""


@dataclass(slots=True)
class Place:
    """A field in a file, with its node. A missing field has the line of its nearest parent."""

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
        if isinstance(child, TemplateNode):
            return Place(self.report, child.file, child, child.path)
        if isinstance(self.node, TemplateNode):
            return Place(self.report, self.file, TemplateNode(None, self.node.line), self.path)
        return Place(self.report, self.file, child or Node(None, self.node.line), path)

    def without_key_name(self, key: str) -> "Place":
        """A key's line with this place's path. The key is hidden, as it may be part of a secret."""
        return Place(self.report, self.file, self[key].node, self.path)

    def with_value(self, text: str | None) -> "Place":
        """The same place, with another value."""
        return Place(self.report, self.file, Node(text, self.node.line, quoted=True), self.path)

    @property
    def given(self) -> bool:
        return self.node.value is not None

    @property
    def text(self) -> str:
        """The scalar's text, or "" if it is missing, a list or a map."""
        return self.node.value if isinstance(self.node.value, str) else ""

    @property
    def line(self) -> str:
        return f"{self.file}:{self.node.line}"

    def format_message(self, message: str) -> str:
        """`file:line: field: message`, with control characters escaped."""
        words = ": ".join(part for part in (self.line, self.path, message) if part)
        return words if words.isprintable() else "".join(map(_escaped, words))

    def error(self, message: str) -> None:
        if len(self.report.errors) == MAX_ERRORS:
            self.report.errors.append(f"{self.line}: there are more errors. Fix these first")
            raise TooManyErrors
        self.report.errors.append(self.format_message(message))

    def warn(self, message: str) -> None:
        warnings = self.report.warnings
        if len(warnings) < MAX_WARNINGS:
            warnings.append(self.format_message(message))
        elif len(warnings) == MAX_WARNINGS:
            warnings.append(f"{self.line}: there are more warnings. Check fewer files at a time")


def _escaped(character: str) -> str:
    return character if character.isprintable() else repr(character)[1:-1]


def quote(text: str) -> str:
    """Quote a user's text for a message, shortened and with control characters escaped."""
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def nearest(word: str, names: Iterable[str], min_similarity: float = 0.7) -> str | None:
    # Fuzzy matching is slow, and the names may come from the file, so their number is capped.
    by_lower_case = {name.lower(): name for name in islice(names, 100)}
    near = get_close_matches(
        normalize("NFKC", word[:80]).lower(), by_lower_case, n=1, cutoff=min_similarity
    )
    return by_lower_case[near[0]] if near else None


def suggest(word: str, names: Iterable[str], otherwise: str, min_similarity: float = 0.7) -> str:
    """The advice for an unknown word: the name that was probably meant, if there is one."""
    near = nearest(word, names, min_similarity)
    return f"Did you mean {near}?" if near else otherwise
