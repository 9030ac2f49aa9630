"""Parses Prometheus's text format, and derives rates from successive scrapes. Pure.

prometheus-client's parser renames counters, gives no line number, and cannot pause in a long page.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from math import inf, isfinite
from typing import Literal, NamedTuple

from tidelog.shared.model.base import Instant

_LABEL = r'([a-zA-Z_]\w*)\s*=\s*"((?:[^"\\]|\\.)*+)"'
_LABELS = re.compile(_LABEL, re.ASCII)
# `(?>X*)` stands for `X*+`, which Python before 3.11.5 gets wrong if X fails partway.
_LINE = re.compile(
    rf"(?P<name>[a-zA-Z_:][\w:]*+)\s*+(?:\{{(?P<labels>(?>(?:\s*+{_LABEL}\s*+,?)*))\s*+\}})?"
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
    incomplete: frozenset[str] = frozenset()
    """Counters that lack a line that the last page had, so that their sum would be too low."""


class Counters:
    """The last value of each of a pod's counters, which outlasts pages that lack it."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._last: dict[Line, tuple[float, Instant]] = {}
        """The least recently seen first."""
        self._scraped: Instant = 0

    def metrics_from(self, page: Page, now: Instant) -> Metrics:
        """Gauges as they are, and counters as rates, from the second page that has them."""
        values: dict[Metric, float] = {}
        cumulative: dict[Metric, dict[float, tuple[float, float]]] = defaultdict(dict)
        previous = [line for line, (_, time) in self._last.items() if time == self._scraped]
        names = {line.name for line in previous}
        for line, value in page.items():
            if not isfinite(value):
                continue
            if line.kind == "gauge":
                values[Metric(line.name, line.labels)] = value
                continue
            # New labels of a counter that the last page had began at zero. A new name's start is
            # unknown, as its collector may have failed until now.
            last, time = self._last.pop(line, (0, self._scraped if line.name in names else now))
            self._last[line] = value, now
            if now <= time:
                continue
            if line.kind == "counter":
                rate = (value - last if value >= last else value) / (now - time)
                values[Metric(line.name.removesuffix("_total"), line.labels, is_rate=True)] = rate
            elif (bound := _bound(line)) is not None:
                labels = tuple(pair for pair in line.labels if pair[0] != "le")
                cumulative[Metric(line.name.removesuffix("_bucket"), labels)][bound] = value, last
        skipped = (line.name for line in previous if self._last[line][1] != now)
        incomplete = frozenset(name.removesuffix("_total") for name in skipped)
        for line in list(self._last)[: -self._most]:
            del self._last[line]
        self._scraped = now
        histograms = {metric: _observed(each) for metric, each in cumulative.items()}
        return Metrics(values, histograms, incomplete)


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
