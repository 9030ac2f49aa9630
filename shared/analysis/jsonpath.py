"""JSONPath, as kubectl writes it: `{$.items[?(@.name == "web")].rate}`."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from tidelog.shared.analysis import syntax
from tidelog.shared.analysis.conditions import Evaluation

Step = Callable[[Any], Iterable[Any]]

_MAX_LENGTH = 500
_STEP = re.compile(
    r"""(?P<deep>\.(?=\.[^.]))
    | (?P<every>\.\*|\.?\[\*\])
    | \.(?P<name>(?:[^.\[\]{}\\\s]|\\.)+)
    | \.?\[(?: '(?P<single>[^']*)' | "(?P<double>[^"]*)"
          | (?P<index>-?\d{1,9})
          | (?P<start>-?\d{1,9})?:(?P<stop>-?\d{1,9})?
          | \?\(\ *@(?P<test>.*?)\)
    )\]""",
    re.VERBOSE | re.ASCII,
)


def parse(path: str) -> list[Step]:
    """Raises ValueError."""
    whole = re.fullmatch(r"\{(.*)\}", path.strip() or "{}")
    if not whole or len(path) > _MAX_LENGTH:
        raise ValueError("is not a JSONPath. Write a short one in braces, such as {$.data.rate}")
    text = whole[1].strip().removeprefix("$")
    steps: list[Step] = []
    while text not in {"", "."}:
        if not (found := _STEP.match(text)):
            raise ValueError(f"is not a JSONPath from {text[:20]!r} on. Write .name, [0] or [*]")
        steps.append(_step(found))
        text = text[found.end() :]
    if steps.count(_descendants) > 1:
        raise ValueError("has .. more than once, which could take very long. Remove one")
    return steps


def matches(path: str, document: Any) -> Iterator[Any]:
    found: Iterator[Any] = iter([document])
    for step in parse(path):
        found = chain.from_iterable(map(step, found))
    return found


def _step(found: re.Match[str]) -> Step:
    if found["deep"] or found["every"]:
        return _descendants if found["deep"] else _children
    if found["test"] is not None:
        return partial(_filter, syntax.parse(f"result{found['test']}"))
    if name := found["name"]:
        return partial(_field, re.sub(r"\\(.)", r"\1", name))
    if found.lastgroup in {"single", "double"}:
        return partial(_field, found[found.lastgroup])
    if found["index"]:
        return partial(_slice, int(found["index"]), int(found["index"]) + 1 or None)
    start, stop = (int(end) if end else None for end in found.group("start", "stop"))
    return partial(_slice, start, stop)


def _field(name: str, value: Any) -> list[Any]:
    return [value[name]] if isinstance(value, dict) and name in value else []


def _slice(start: int | None, stop: int | None, value: Any) -> list[Any]:
    return value[start:stop] if isinstance(value, list) else []


def _children(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else _slice(None, None, value)


def _descendants(value: Any) -> Iterator[Any]:
    yield value
    for child in _children(value):
        yield from _descendants(child)


def _filter(test: syntax.Tree, value: Any) -> Iterator[Any]:
    for child in _children(value):
        try:
            answer = Evaluation(child).value(test)
        except syntax.ConditionError:
            continue  # An item of another shape is no match.
        if answer is not None and answer is not False:
            yield child
