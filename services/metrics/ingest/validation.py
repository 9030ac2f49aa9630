"""Validates samples, applies the series limit, and counts rejections. Pure."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, cast

from tidelog.services.metrics.ingest.fast_path import FastPath
from tidelog.services.metrics.series import LiveSeries, Series, series_of
from tidelog.services.metrics.storage.buckets import Point, measured
from tidelog.shared.messages.samples import read_samples
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.config.resources import SettingsSpec

SHOWN_REASONS = 20


class Checked(NamedTuple):
    points: list[Point]
    rejected: Counter[str]
    """How many, by reason."""


def check(
    messages: Iterable[tuple[Instant, bytes]],
    settings: SettingsSpec,
    live: LiveSeries,
    is_watched: Callable[[Series], object],
) -> Checked:
    """Turn messages, each with its arrival time, into points and rejection counts."""
    points: list[Point] = []
    rejected: Counter[str] = Counter()
    limit = settings.max_series
    for arrival, data in messages:
        fast_path = FastPath(data, live, settings)
        if known := fast_path.points(arrival):
            points += known
            continue
        good, rejections = read_samples(data, arrival, settings)
        for rejection in rejections:
            rejected[rejection.reason] += 1
        first = len(points)
        for sample in good:
            series = series_of(sample.namespace, sample.name, sample.dimensions, sample.unit)
            # A flood of new series must not starve an alarm, so watched ones get twice the limit.
            if live.admit(series, arrival, limit) or (
                is_watched(series) and live.admit(series, arrival, 2 * limit)
            ):
                points.append(
                    Point(series, cast("Instant", sample.time), measured(sample), arrival)
                )
            else:
                rejected[
                    f"{sample.name[:60]!r}: a new series, over the limit of {limit:,} live series "
                    "(maxSeries); drop a dimension that takes many values, or raise the limit"
                ] += 1
        fast_path.learn(points[first:])
    return Checked(points, rejected)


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
