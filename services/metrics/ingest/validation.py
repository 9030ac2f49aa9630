"""Validates samples, applies the series limit, and counts rejections. Pure."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, cast

from tidelog.services.metrics.ingest.fast_path import FastPath
from tidelog.services.metrics.series import LiveSeries, Series, series_of
from tidelog.services.metrics.storage.buckets import Point, measured
from tidelog.shared.messages.samples import AGENT_NAMES, OWN_NAMES, is_built_in, read_samples
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.config.resources import SettingsSpec

SHOWN_REASONS = 20
SLOW_SAMPLES_PER_BATCH = 3000
"""About 0.1 s of work without the fast path. Readings wait while a batch is checked."""
_BUILT_IN_NAMES = OWN_NAMES | AGENT_NAMES


class Checked(NamedTuple):
    points: list[Point]
    rejected: Counter[str]
    """How many, by reason."""
    over_limit: dict[tuple[str, str], Instant]
    """The watched metrics that had a series rejected, and when the first arrived."""
    messages: int
    """How many were checked. The rest are left for the next batch."""


WatchesOf = Callable[[Series], Sequence[Hashable]]


def admit(series: Series, now: Instant, limit: int, live: LiveSeries, watches: WatchesOf) -> bool:
    """At the limit, what is watched or built in still gets through."""
    if live.admit(series, now, limit):
        return True
    namespace, name, _ = series.split("\n", 2)
    claims = list(watches(series) or ())
    if name in live.wanted_names or (is_built_in(namespace) and name in _BUILT_IN_NAMES):
        claims.append((namespace, name) if is_built_in(namespace) else name)
    return live.admit_reserved(series, now, claims)


def over_limit(name: str, limit: int) -> str:
    return (
        f"{name[:60]!r}: a new series, over the limit of {limit:,} live series "
        "(maxSeries); drop a dimension that takes many values, or raise the limit"
    )


def check(
    messages: Iterable[tuple[Instant, bytes]],
    settings: SettingsSpec,
    live: LiveSeries,
    watches: WatchesOf,
) -> Checked:
    """Turn messages, each with its arrival time, into points and rejection counts."""
    points: list[Point] = []
    rejected: Counter[str] = Counter()
    limit, blinded = settings.max_series, dict[tuple[str, str], Instant]()
    done = slow_samples = 0
    for arrival, data in messages:
        if slow_samples >= SLOW_SAMPLES_PER_BATCH:
            break
        done += 1
        fast_path = FastPath(data, live, settings)
        if known := fast_path.points(arrival):
            points += known
            continue
        good, rejections = read_samples(data, arrival, settings)
        slow_samples += len(good) + len(rejections)
        for rejection in rejections:
            rejected[rejection.reason] += 1
        first = len(points)
        for sample in good:
            series = series_of(sample.namespace, sample.name, sample.dimensions, sample.unit)
            if admit(series, arrival, limit, live, watches):
                points.append(
                    Point(series, cast("Instant", sample.time), measured(sample), arrival)
                )
            else:
                rejected[over_limit(sample.name, limit)] += 1
                if watches(series):
                    blinded.setdefault((sample.namespace, sample.name), arrival)
        fast_path.learn(points[first:])
    return Checked(points, rejected, blinded, done)


class IngestStats:
    """The counts since the service started, and the most recent reasons."""

    def __init__(self) -> None:
        self._accepted = self._rejected = 0
        self._reasons: dict[str, tuple[int, Instant]] = {}

    def add(self, checked: Checked, now: Instant) -> None:
        self._accepted += len(checked.points)
        self._rejected += checked.rejected.total()
        for reason, count in checked.rejected.items():
            before, _ = self._reasons.pop(reason, (0, now))
            self._reasons[reason] = (before + count, now)
            if len(self._reasons) > SHOWN_REASONS:
                del self._reasons[next(iter(self._reasons))]

    def shown(self) -> dict[str, Any]:
        rejections = [
            {"reason": reason, "count": count, "last": timestamp(last)}
            for reason, (count, last) in reversed(self._reasons.items())
        ]
        return {"accepted": self._accepted, "rejected": self._rejected, "rejections": rejections}
