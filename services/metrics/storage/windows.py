"""What a watcher wants kept of some series, and the buckets that are kept for it. Pure."""

from collections.abc import Iterable
from functools import lru_cache
from math import inf
from typing import NamedTuple

from tidelog.services.metrics.series import Series, metric_of, parse, series_of, without_unit
from tidelog.services.metrics.storage.buckets import MINUTE, Bucket, Buckets, Point, bucket_at
from tidelog.shared.model.base import Instant, Labels, Seconds
from tidelog.shared.model.common.selector import Requirement, Selector

GRACE_SECONDS = 0.2
"""How long after a period's end its reading waits for samples in flight."""

_ROUNDING_SECONDS = 0.001


class Beat(NamedTuple):
    """When readings are due: a moment after each multiple of an interval since the epoch."""

    interval: int
    delay: Seconds

    def latest(self, now: Instant) -> int:
        """The multiple whose reading was the last to fall due."""
        return int(now - self.delay) // self.interval * self.interval

    def after(self, now: Instant) -> Instant:
        """When the next is due."""
        return self.latest(now) + self.interval + self.delay


class Watch(NamedTuple):
    """Watchers with the same need share a track. Make one with `exactly` or `matching`."""

    series: Series
    any_unit: bool
    selector: tuple[Requirement, ...] | None
    """With one, `series` gives no dimensions, and every series that meets it is kept apart."""
    width: int
    """Of a bucket, in seconds: the widest that fits every range that will be asked about."""
    span: int
    """How many seconds are kept, back from now."""
    percentiles: bool
    beat: Beat | None = None
    """With one, its track holds only what had arrived by the time that its reader last gave."""

    @staticmethod
    def exactly(  # noqa: PLR0913
        namespace: str,
        name: str,
        dimensions: Labels,
        unit: str | None = None,
        *,
        width: int,
        span: int,
        percentiles: bool = False,
    ) -> "Watch":
        """The series with just these dimensions. With no unit, it reads them all."""
        series = series_of(namespace, name, dimensions, unit)
        return Watch(series, unit is None, None, width, span, percentiles)

    @staticmethod
    def matching(
        namespace: str,
        name: str,
        selector: Selector,
        *,
        width: int,
        span: int,
        percentiles: bool = False,
    ) -> "Watch":
        """Every series of a metric whose dimensions match, in any unit."""
        equal = (Requirement(k, "In", (v,)) for k, v in sorted(selector.match_labels.items()))
        return Watch.exactly(
            namespace, name, {}, width=width, span=span, percentiles=percentiles
        )._replace(selector=(*equal, *selector.match_expressions))

    @property
    def by_the_minute(self) -> bool:
        """Whether rollups are fine enough for it."""
        return self.width % MINUTE == 0

    def wants(self, series: Series) -> bool:
        """Asked only of a series with the right namespace and name."""
        if self.selector is not None:
            dimensions = _dimensions_of(series)
            return all(requirement.matches(dimensions) for requirement in self.selector)
        return self.series == (without_unit(series) if self.any_unit else series)


class Track:
    """The buckets of one watch. A range holds its start and not its end.

    Both are rounded up to a multiple of the watch's width, so adjoining ranges never overlap.
    """

    def __init__(self, watch: Watch, now: Instant) -> None:
        self.watch = watch
        self.since = now - watch.span
        self.lateness: Seconds = 0
        """How long after its own time the latest sample came."""
        self._buckets: dict[Series, Buckets] = {}
        self._horizon = now - watch.beat.interval if watch.beat else inf
        self._early: list[Point] = []
        """Those that arrived after the horizon, and so belong to a later reading."""

    def admit(self, horizon: Instant, now: Instant) -> None:
        """Count what arrives up to then, and no more. So a late reading is still the same reading.

        An arrival that is still to come was timed by another clock, and is not kept waiting.
        """
        early, self._early, self._horizon = self._early, [], horizon
        for point in early:
            if horizon < point.arrival <= now + _ROUNDING_SECONDS:
                self._early.append(point)
            else:
                self._count(point)

    def summary(self, since: Instant, until: Instant, dimensions: Labels | None = None) -> Bucket:
        """All that it watches, or only the series with just those dimensions. It may be empty."""
        if dimensions is None:
            return self._merged(self._buckets.values(), since, until)
        namespace, name, _ = self.watch.series.split("\n", 2)
        buckets = self._buckets.get(series_of(namespace, name, dimensions, None), {})
        return self._merged([buckets], since, until)

    def each(self, since: Instant, until: Instant) -> list[tuple[Labels, Bucket]]:
        """The dimensions and the summary of every series that has samples in the range."""
        return [
            (parse(series).dimensions, bucket)
            for series, buckets in sorted(self._buckets.items())
            if (bucket := self._merged([buckets], since, until)).count
        ]

    def newest(self, since: Instant, until: Instant) -> list[tuple[Labels, int, Bucket]]:
        """The dimensions of every series with samples in the range, and its last bucket there."""
        found = []
        for series, buckets in self._buckets.items():
            if starts := [start for start in buckets if since <= start < until]:
                found.append((_dimensions_of(series), last := max(starts), buckets[last]))
        return found

    def periods(self, since: int, until: int, period: int) -> Buckets:
        """Wider buckets, oldest first, none empty. They line up with `since`, not the clock."""
        periods: Buckets = {}
        for buckets in self._buckets.values():
            for start, bucket in buckets.items():
                if since <= start < until and bucket.count:
                    self._at(periods, start - (start - since) % period).merge(bucket)
        return dict(sorted(periods.items()))

    def take(self, point: Point) -> None:
        if point.arrival > self._horizon:
            self._early.append(point)
        else:
            self._count(point)

    def _count(self, point: Point) -> None:
        self.lateness = point.arrival - point.time
        if point.time >= self.since:
            self._bucket_for(point.series, int(point.time)).add(point.value)

    def take_minutes(self, series: Series, minutes: Buckets) -> None:
        for start, bucket in minutes.items():
            if start >= self.since:
                self._bucket_for(series, start).merge(bucket)

    def move_on(self, now: Instant) -> None:
        if self._horizon < now:
            self.admit(now, inf)  # Or samples would pile up while its reader is held up.
        self.since = now - self.watch.span
        for series, buckets in list(self._buckets.items()):
            for start in [start for start in buckets if start + self.watch.width <= self.since]:
                del buckets[start]
            if not buckets:
                del self._buckets[series]

    def forget_from(self, time: Instant) -> None:
        self._early = [point for point in self._early if point.time < time]
        for buckets in self._buckets.values():
            for start in [start for start in buckets if start >= time]:
                del buckets[start]

    def _bucket_for(self, series: Series, time: int) -> Bucket:
        buckets = self._buckets.setdefault(without_unit(series), {})
        return self._at(buckets, time - time % self.watch.width)

    def _at(self, buckets: Buckets, start: int) -> Bucket:
        return bucket_at(buckets, start, percentiles=self.watch.percentiles)

    def _merged(self, series: Iterable[Buckets], since: Instant, until: Instant) -> Bucket:
        merged = Bucket.empty(percentiles=self.watch.percentiles)
        for buckets in series:
            for start, bucket in buckets.items():
                if since <= start < until:
                    merged.merge(bucket)
        return merged


class Tracks:
    """Hands samples to the tracks that want them. Any other sample costs one look-up."""

    def __init__(self, tracks: Iterable[Track] = ()) -> None:
        self._filed: dict[str, list[Track]] = {}
        self._routes: dict[Series, tuple[Track, ...]] = {}
        for track in tracks:
            self.add(track)

    def add(self, track: Track) -> None:
        self._filed.setdefault(_key(track.watch), []).append(track)
        self.forget_routes()

    def remove(self, track: Track) -> None:
        key = _key(track.watch)
        self._filed[key].remove(track)
        if not self._filed[key]:
            del self._filed[key]
        self.forget_routes()

    def forget_routes(self) -> None:
        self._routes.clear()

    def of(self, series: Series) -> tuple[Track, ...]:
        near = (*self._filed.get(without_unit(series), ()), *self._filed.get(metric_of(series), ()))
        return tuple(track for track in near if track.watch.wants(series)) if near else ()

    def take_points(self, points: list[Point]) -> None:
        routes = self._routes
        for point in points if self._filed else ():
            tracks = routes.get(point.series)
            if tracks is None:
                tracks = routes[point.series] = self.of(point.series)
            for track in tracks:
                track.take(point)

    def take_minutes(self, minutes: dict[Series, Buckets]) -> None:
        for series, buckets in minutes.items():
            for track in self.of(series):
                track.take_minutes(series, buckets)

    def move_on(self, now: Instant) -> None:
        for tracks in self._filed.values():
            for track in tracks:
                track.move_on(now)

    def forget_from(self, time: Instant) -> None:
        for tracks in self._filed.values():
            for track in tracks:
                track.forget_from(time)


@lru_cache(maxsize=4096)
def _dimensions_of(series: Series) -> Labels:
    """Autoscalers ask every second, and only read them."""
    return parse(series).dimensions


def _key(watch: Watch) -> str:
    return without_unit(watch.series) if watch.selector is None else metric_of(watch.series)
