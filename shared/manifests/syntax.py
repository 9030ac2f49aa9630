"""Parses YAML and JSON into nodes that keep their line numbers.

The nodes are built from libyaml's events, not by a loader. That way a scalar stays a string until
its field's type is known, and the size and depth limits are enforced during parsing. No error
message quotes the input, because any of it may be a secret.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import yaml

from tidelog.shared.decoding import NotUnicode, decode_unicode
from tidelog.shared.model.config.resources import SettingsSpec
from tidelog.shared.model.log.codec import UNREADABLE

_NULLS = {"", "~", "null", "Null", "NULL"}
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(?:str|int|float|bool|null|timestamp|map|seq)")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_ONLY_JSON = re.compile(
    r"\\\\|\\ud[89ab]..\\ud[c-f]..|[\x7f-\x9f\u2028\u2029\ufffe\uffff]", re.IGNORECASE
)
_NEXT_OBJECT = re.compile(r"(?<=\})(?=[ \n]*\n\{)")
_ODD_SPACE = r"[\xa0\u2000-\u200b\u202f\u3000\ufeff]"
_CURLY = r"[\u2018\u2019\u201c-\u201e]"
_RETYPE_SPACE = "this line has a non-breaking or invisible space. Retype it with plain spaces"
_RETYPE_QUOTE = "this line has curly quotes. Retype them as \", or put the whole text inside '...'"
# Curly quotes and odd spaces pasted from a word processor, which YAML would silently accept.
_PASTED = re.compile(rf"(?P<quote>^{_CURLY})|(?:^-?|:){_ODD_SPACE}|{_ODD_SPACE}$")
_LIKELY_CAUSES = (
    (r"^ *\t", "this line is indented with a tab. Use spaces"),
    (_ODD_SPACE, _RETYPE_SPACE),
    (_CURLY, _RETYPE_QUOTE),
    (r"\{\{", "this line looks like a template. Render it first, as `helm template` does"),
    (r"^\s*```", "this line is a Markdown fence. Remove it"),
    (r"^\s*/[/*]", "this line is a comment that neither YAML nor JSON has. Start it with #"),
    (r"^(?:<{7}|={7}|>{7})", "this line marks a merge conflict. Resolve it"),
)


class Unreadable(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass(slots=True)
class Node:
    value: "str | list[Node] | dict[str, Node] | None"
    line: int
    """For a value in a map, this is the line of its key."""
    quoted: bool = False
    tag: str | None = None
    """A tag that YAML does not define, such as !Ref."""
    repeats: int | None = None
    """If the key already had another value, the line of its earlier occurrence."""


def parse(data: bytes, settings: SettingsSpec) -> list[Node]:
    """The documents of a YAML or JSON file. Empty ones are left out."""
    if len(data) > settings.max_file_bytes:
        raise Unreadable(1, f"the file is {_too_large(settings)}")
    text = _yaml_text(data)
    events = yaml.parse(text, yaml.CBaseLoader)
    try:
        return list(_Builder(events, settings).documents())
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text.split("\n"), settings) from None
    except UnicodeError:
        raise Unreadable(1, "a tag holds an escape that is not UTF-8. Remove it") from None


def _too_large(settings: SettingsSpec) -> str:
    return (
        f"over the limit of {settings.max_file_bytes:,} bytes. "
        "Split it, or raise maxFileBytes in the Settings"
    )


def _too_deep(settings: SettingsSpec) -> str:
    return (
        f"the nesting is over the limit of {settings.max_file_depth} levels. "
        "Flatten it, or raise maxFileDepth in the Settings"
    )


def _yaml_text(data: bytes) -> str:
    try:
        text = decode_unicode(data)
    except NotUnicode as error:
        raise Unreadable(
            error.line, "this line is not UTF-8 text. Save the file as UTF-8"
        ) from None
    # Files that were joined with `cat` have a byte-order mark each.
    text = re.sub(r"\r\n?", "\n", text).replace("\n\ufeff", "\n")
    if (as_json := _as_json(text)) is not None:
        text = _ONLY_JSON.sub(_as_yaml_escape, as_json).replace("\t", " ")
    if control := _CONTROL.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise Unreadable(line, "this line has a control character. Remove it, or write an escape")
    return text


def _as_json(text: str) -> str | None:
    """The text if it is JSON, or None. Concatenated objects, as from `jq`, become an array."""
    for candidate in (text, f"[{_NEXT_OBJECT.sub(',', text)}]"):
        with suppress(*UNREADABLE):
            msgspec.json.decode(candidate, type=msgspec.Raw)
            return candidate if text.lstrip().startswith(("{", "[")) else None
    return None


def _as_yaml_escape(match: re.Match[str]) -> str:
    """Rewrite the little of JSON that is not valid YAML: surrogate pairs and a few characters."""
    character = json.loads(f'"{match[0]}"')
    return f"\\U{ord(character):08x}" if len(character) == 1 else match[0]


def _explain(error: yaml.MarkedYAMLError, lines: list[str], settings: SettingsSpec) -> Unreadable:
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    numbers = [min(mark.line + 1, len(lines)) for mark in marks] or [1]
    # libyaml reads ahead, so it can hit its own depth limit before ours is checked.
    if "nesting depth" in (error.problem or ""):
        return Unreadable(numbers[0], _too_deep(settings))
    # The parser often reports an error a line or two after its cause.
    for number in (*numbers, max(numbers[0] - 1, 1), max(numbers[0] - 2, 1)):
        for pattern, cause in _LIKELY_CAUSES:
            if re.search(pattern, lines[number - 1]):
                return Unreadable(number, cause)
    context = f" {error.context} from line {numbers[-1]}" if error.context else ""
    return Unreadable(
        numbers[0],
        f"this is not YAML or JSON: {error.problem}{context}. "
        "Check the indentation, quotes and brackets here and just above",
    )


class _Builder:
    def __init__(self, events: Iterator[Any], settings: SettingsSpec) -> None:
        self._events = events
        self._settings = settings
        self._anchors: dict[str, tuple[Node, int, int] | None] = {}
        """Each anchor's node, size and height, or None while it is still being read."""
        self._size = 0
        """The size of everything read so far, with aliases expanded."""

    def documents(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node, _ = self._node(next(self._events), depth=0)
                if node.value is not None:
                    yield node

    def _node(self, event: Any, depth: int) -> tuple[Node, int]:
        """The node that starts with this event, and how many levels it has."""
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "", line, depth)
        if event.anchor:
            self._anchors[event.anchor] = None
        size_before = self._size
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value) + 1
            node, height = _scalar(event, line), 0
        else:
            self._size += 2
            node, height = self._collection(event, line, depth + 1)
        if event.tag and not _STANDARD_TAG.fullmatch(event.tag):
            node.tag = event.tag
            node.value = "" if node.value is None else node.value
        if event.anchor:
            self._anchors[event.anchor] = (node, self._size - size_before, height)
        return node, height

    def _collection(self, start: Any, line: int, depth: int) -> tuple[Node, int]:
        self._check_depth(depth, line)
        children, tallest = [], 0
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            child, height = self._node(event, depth)
            children.append(child)
            tallest = max(tallest, height)
        is_map = isinstance(start, yaml.MappingStartEvent)
        return Node(_entries(children) if is_map else children, line), tallest + 1

    def _alias(self, name: str, line: int, depth: int) -> tuple[Node, int]:
        if name not in self._anchors:
            raise Unreadable(line, "this alias has no anchor above. Quote text that starts with *")
        anchored = self._anchors[name]
        if anchored is None:
            raise Unreadable(line, "this alias is inside its own anchor, so never ends. Remove it")
        node, size, height = anchored
        self._size += size
        if self._size > self._settings.max_file_bytes:
            limit = _too_large(self._settings)
            raise Unreadable(line, f"with its aliases expanded, the file is {limit}")
        self._check_depth(depth + height, line)
        return replace(node, line=line, repeats=None), height

    def _check_depth(self, depth: int, line: int) -> None:
        if depth > self._settings.max_file_depth:
            raise Unreadable(line, _too_deep(self._settings))


def _scalar(event: yaml.ScalarEvent, line: int) -> Node:
    if event.style or event.tag == "tag:yaml.org,2002:str":
        return Node(event.value, line, quoted=True)
    if not event.value.isascii() and (pasted := _PASTED.search(event.value)):
        raise Unreadable(line, _RETYPE_QUOTE if pasted["quote"] else _RETYPE_SPACE)
    return Node(None if event.value in _NULLS else event.value, line)


def _restates(node: Node, earlier: Node) -> bool:
    """Charts often write a label twice, and with the same value nothing is lost."""
    same = isinstance(node.value, str) and (node.value, node.tag) == (earlier.value, earlier.tag)
    return same and not earlier.repeats


def _entries(keys_and_values: list[Node]) -> dict[str, Node]:
    own: dict[str, Node] = {}
    merged: dict[str, Node] = {}
    for key, node in zip(keys_and_values[::2], keys_and_values[1::2], strict=True):
        if not isinstance(key.value, str) or key.tag:
            raise Unreadable(
                key.line,
                "a key must be text. Quote it or, if this is a {{ template }}, render it first",
            )
        if key.value == "<<" and not key.quoted:
            for source in node.value if isinstance(node.value, list) else [node]:
                if not isinstance(source.value, dict):
                    raise Unreadable(key.line, "<< merges maps only. Give it one, as in <<: *base")
                for name, value in source.value.items():
                    merged.setdefault(name, value)
        else:
            node.line = key.line
            earlier = own.get(key.value)
            node.repeats = earlier.line if earlier and not _restates(node, earlier) else None
            own[key.value] = node
    return merged | own
