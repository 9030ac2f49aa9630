"""Parses Prometheus's text format, and derives rates from successive scrapes. Pure.

prometheus-client's parser renames counters, gives no line number, and cannot pause in a long page.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from math import inf, isfinite
from typing import Literal, NamedTuple

from tidelog.shared.model.base import Seconds

_LABEL = r'([a-zA-Z_]\w*)\s*=\s*"((?:[^"\\]|\\.)*+)"'
_LABELS = re.compile(_LABEL, re.ASCII)
_LINE = re.compile(
    rf"(?P<name>[a-zA-Z_:][\w:]*+)\s*+(?:\{{(?P<labels>(?:\s*+{_LABEL}\s*+,?)*+)\s*+\}})?"
    r"\s*+(?P<value>\S++)(?:\s.*)?",
    re.ASCII,
)
_ESCAPE = re.compile(r"\\(.)")

Pairs = tuple[tuple[str, str], ...]
Kind = Literal["gauge", "counter", "bucket"]


class Line(NamedTuple):
    name: str
    labels: Pairs
    kind: Kind


Page = dict[Line, float]


def read_lines(text: str) -> Iterator[tuple[Line, float]]:
    """Raises ValueError, with the number of the line."""
    types: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line.startswith("#"):
            if len(words := line.split()) == 4 and words[1] == "TYPE":
                types[words[2]] = words[3]
        elif line:
            match = _LINE.fullmatch(line)
            try:
                value = float(match["value"] if match else "")
            except ValueError:
                raise ValueError(f"line {number} is not in Prometheus's text format") from None
            assert match
            pairs = _LABELS.findall(match["labels"] or "")
            labels = tuple(sorted((key, _unescaped(text)) for key, text in pairs if text))
            yield Line(match["name"], labels, _kind(match["name"], types)), value


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: " " if escape[1] == "n" else escape[1], text)


def _kind(name: str, types: dict[str, str]) -> Kind:
    family, _, suffix = name.rpartition("_")
    if suffix in {"sum", "count", "bucket"} and types.get(family) in {"histogram", "summary"}:
        return "bucket" if suffix == "bucket" else "counter"
    untyped = types.get(name, "untyped") == "untyped"
    return "counter" if types.get(name) == "counter" or (untyped and suffix == "total") else "gauge"


class Metric(NamedTuple):
    name: str
    labels: Pairs
    is_rate: bool = False


class Metrics(NamedTuple):
    values: dict[Metric, float]
    histograms: dict[Metric, dict[float, float]]
    """How many new observations each bucket has, by its upper bound."""


def metrics_from(page: Page, before: Page | None, elapsed: Seconds) -> Metrics:
    """Gauges as they are, and counters as rates. A pod's first page gives only its gauges."""
    values: dict[Metric, float] = {}
    cumulative: dict[Metric, dict[float, tuple[float, float]]] = defaultdict(dict)
    for line, value in page.items():
        if not isfinite(value):
            continue
        if line.kind == "gauge":
            values[Metric(line.name, line.labels)] = value
        elif before is not None and elapsed > 0:
            # A counter that is new on this page began at zero.
            last = before.get(line, 0)
            if line.kind == "counter":
                rate = (value - last if value >= last else value) / elapsed
                values[Metric(line.name.removesuffix("_total"), line.labels, is_rate=True)] = rate
            elif (bound := _bound(line)) is not None:
                labels = tuple(pair for pair in line.labels if pair[0] != "le")
                cumulative[Metric(line.name.removesuffix("_bucket"), labels)][bound] = value, last
    return Metrics(values, {metric: _observed(each) for metric, each in cumulative.items()})


def _bound(line: Line) -> float | None:
    try:
        bound = float(dict(line.labels).get("le", ""))
    except ValueError:
        return None
    return bound if bound > -inf else None


def _observed(buckets: dict[float, tuple[float, float]]) -> dict[float, float]:
    """New observations by bucket. As in PromQL, +Inf's count at the last finite bound."""
    was_reset = any(now < last for now, last in buckets.values())
    top = max(filter(isfinite, buckets), default=None)
    found: dict[float, float] = defaultdict(float)
    below = 0.0
    for bound, (now, last) in sorted(buckets.items()):
        up_to = now if was_reset else now - last
        if top is not None and up_to > below:
            found[min(bound, top)] += round(up_to - below)
            below = up_to
    return found
