"""kubectl's JSONPath templates: text, `{.a.path}`, `{"quoted"}` and `{range ...}...{end}`."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from operator import eq, ge, gt, le, lt, ne
from typing import Any

from tidelog.cli.terminal import Failure
from tidelog.shared.analysis import jsonpath

_MAX_NESTING = 10
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_PART = re.compile(rf"""(?P<text>[^{{]+)|\{{(?P<action>(?:{_QUOTED}|[^{{}}"'])*)\}}""")
_KEY = rf"{_QUOTED}|-?[0-9]{{1,9}}"
_BRACKETS = re.compile(
    rf"""(?<!\.)\.?\[\ *(?:
        (?P<keys>(?:{_KEY})(?:\ *,\ *(?:{_KEY}))*)
      | \?\(\ *(?P<path>@[^()=!<>]*)(?:(?P<sign>[=!]=|[<>]=?)\ *(?P<value>{_QUOTED}|[^()\s]+))?\ *\)
    )\ *\]""",
    re.VERBOSE,
)
_SIGNS = {"==": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"', "'": "'"}


class JsonPath:
    """A JSONPath, with kubectl's unions and filters. Its braces and first dot are optional."""

    def __init__(self, text: str) -> None:
        """Raises ValueError."""
        self.text = text
        text = text.strip().removeprefix("{").removesuffix("}").strip()
        self.from_root = text.startswith("$")
        text = re.sub(r"^[$@]|^(?=\w)", lambda found: "" if found[0] else ".", text)
        self._steps: list[jsonpath.Step] = []
        done = 0
        try:
            for found in _BRACKETS.finditer(text):
                self._steps += jsonpath.parse(f"{{{text[done : found.start()]}}}")
                keys = re.findall(_KEY, found["keys"] or "")
                self._steps.append(partial(self._pick, keys) if keys else _filter(found))
                done = found.end()
            self._steps += jsonpath.parse(f"{{{text[done:]}}}")
        except ValueError as error:
            raise ValueError(f"{self.text!r} {error}") from None

    def find(self, document: Any) -> list[Any]:
        found = [document]
        for step in self._steps:
            found = [each for value in found for each in step(value)]
        return found

    def _pick(self, keys: list[str], value: Any) -> Iterator[Any]:
        for key in keys:
            if key[0] in "'\"":
                name = key[1:-1].replace("\\.", ".")
                is_key = isinstance(value, dict) and name in value
                yield from [value[name]] if is_key else _nested(value, name.split("."))
            elif isinstance(value, list):
                if not -len(value) <= int(key) < len(value):
                    raise Failure(f"{self.text} asks for [{key}] of a list of {len(value)}.")
                yield value[int(key)]


def _filter(found: re.Match[str]) -> jsonpath.Step:
    """Unlike a condition of an analysis, it tests a path, which may have escaped dots."""
    path, compare, text = JsonPath(found["path"]), _SIGNS.get(found["sign"]), found["value"] or "0"
    try:
        wanted = _unquote(text) if re.fullmatch(_QUOTED, text) else json.loads(text)
    except ValueError:
        raise ValueError(
            f"compares with {text}. Write a number, true, false or quoted text"
        ) from None

    def passes(item: Any) -> bool:
        try:
            return any(not compare or compare(each, wanted) for each in path.find(item))
        except (TypeError, Failure):
            return False  # An item of another shape is no match.

    return lambda value: filter(passes, value) if isinstance(value, list) else ()


def _nested(value: Any, names: list[str]) -> list[Any]:
    for name in names:
        if not isinstance(value, dict) or name not in value:
            return []
        value = value[name]
    return [value]


@dataclass
class Template:
    """Its parts are printed once for each value that `over` finds."""

    over: JsonPath
    parts: list["str | JsonPath | Template"] = field(default_factory=list)

    def render(self, document: Any) -> str:
        return "".join(self._pieces(document, document))

    def _pieces(self, root: Any, outer: Any) -> Iterator[str]:
        for value in self.over.find(root if self.over.from_root else outer):
            for part in self.parts:
                if isinstance(part, Template):
                    yield from part._pieces(root, value)  # noqa: SLF001
                elif isinstance(part, JsonPath):
                    yield " ".join(map(as_text, part.find(root if part.from_root else value)))
                else:
                    yield part


def parse_template(text: str) -> Template:
    """Raises ValueError."""
    opened, done = [Template(JsonPath("@"))], 0
    while done < len(text):
        if not (found := _PART.match(text, done)):
            raise ValueError(f"a brace or a quote is not closed, from {text[done:][:20]!r} on")
        done, parts, action = found.end(), opened[-1].parts, (found["action"] or "").strip()
        if found["text"]:
            parts.append(found["text"])
        elif re.fullmatch(_QUOTED, action):
            parts.append(_unquote(action))
        elif action == "end":
            opened.pop()
            if not opened:
                raise ValueError("an {end} has no {range}")
        elif re.match(r"range\b", action):
            opened.append(Template(JsonPath(action.removeprefix("range"))))
            parts.append(opened[-1])
            if len(opened) > _MAX_NESTING:
                raise ValueError("it has too many ranges inside each other")
        else:
            parts.append(JsonPath(action))
    return opened[0]  # As in kubectl, the last {end} may be left out.


def _unquote(quoted: str) -> str:
    def unescape(found: re.Match[str]) -> str:
        if found[1] not in _ESCAPES:
            raise ValueError(f"{quoted} has an escape other than \\n, \\t, \\r, \\\\ or a quote")
        return _ESCAPES[found[1]]

    return re.sub(r"\\(.)", unescape, quoted[1:-1])


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
