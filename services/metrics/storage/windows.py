"""Sliding windows: the recent buckets of watched series, kept in memory. Pure."""

from collections.abc import Iterable
from functools import lru_cache
from math import ceil, inf
from typing import NamedTuple

from msgspec.structs import replace

from tidelog.services.metrics.series import Series, metric_of, parse, series_of, without_unit
from tidelog.services.metrics.storage.buckets import MINUTE, Bucket, Buckets, Point, bucket_at
from tidelog.services.metrics.storage.gaps import GAP_PREFIX, SILENCES, affects, gap_of
from tidelog.shared.model.base import Instant, Labels, Seconds
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.common.gaps import Gap
from tidelog.shared.model.common.selector import Requirement, Selector

GRACE_SECONDS = 0.2
"""How long after a period's end its reading waits for samples in flight."""

_ROUNDING_SECONDS = 0.001


class Cadence(NamedTuple):
    """When readings are due: `delay` after each multiple of `interval` since the epoch."""

    interval: int
    delay: Seconds

    def latest(self, now: Instant) -> int:
        """The latest interval boundary whose reading is already due."""
        return int(now - self.delay) // self.interval * self.interval

    def after(self, now: Instant) -> Instant:
        """When the next is due."""
        return self.latest(now) + self.interval + self.delay


class Watch(NamedTuple):
    """Which series to keep, and at what resolution. Build one with `exactly` or `matching`.

    Equal watches share one window.
    """

    series: Series
    any_unit: bool
    selector: tuple[Requirement, ...] | None
    """If set, `series` has no dimensions, and each matching series is kept separately."""
    width: int
    """The bucket width in seconds: the widest that divides every range that will be queried."""
    span: int
    """How many seconds are kept, back from now."""
    percentiles: bool
    cadence: Cadence | None = None
    """If set, the window counts only samples that arrived by the time last passed to `admit`."""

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
        """Watch the series with exactly these dimensions. With no unit, any unit matches."""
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
        """Whether it covers a series. The caller has already matched the namespace and name."""
        if self.selector is not None:
            dimensions = _dimensions_of(series)
            return all(requirement.matches(dimensions) for requirement in self.selector)
        return self.series == (without_unit(series) if self.any_unit else series)


class Window:
    """The buckets of one watch. A range includes its start and excludes its end.

    Both are rounded up to a multiple of the watch's width, so adjoining ranges never overlap.
    """

    def __init__(self, watch: Watch, now: Instant) -> None:
        self.watch = watch
        self.since = now - watch.span
        self.lateness: Seconds = 0
        """How long after its timestamp the latest sample arrived."""
        self._buckets: dict[Series, Buckets] = {}
        self._gaps: list[Gap] = []
        self._cutoff = now - watch.cadence.interval if watch.cadence else inf
        self._deferred: list[Point] = []
        """Points that arrived after the cutoff, and so belong to a later reading."""

    def admit(self, cutoff: Instant, now: Instant) -> None:
        """Count only samples that arrive by `cutoff`, so a delayed reading gives the same result.

        An arrival time in the future came from a skewed clock, so that sample counts at once.
        """
        deferred, self._deferred, self._cutoff = self._deferred, [], cutoff
        for point in deferred:
            if cutoff < point.arrival <= now + _ROUNDING_SECONDS:
                self._deferred.append(point)
            else:
                self._count(point)

    def summary(self, since: Instant, until: Instant, dimensions: Labels | None = None) -> Bucket:
        """Aggregate all series, or only the one with exactly these dimensions. It may be empty."""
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
                last = max(starts)
                found.append((_dimensions_of(series), last, buckets[last]))
        return found

    def periods(self, since: int, until: int, period: int) -> Buckets:
        """One bucket for each period with samples, oldest first. Periods are aligned to `since`."""
        periods: Buckets = {}
        for buckets in self._buckets.values():
            for start, bucket in buckets.items():
                if since <= start < until and bucket.count:
                    self._at(periods, start - (start - since) % period).merge(bucket)
        return dict(sorted(periods.items()))

    def gaps(self, since: Instant, until: Instant) -> list[Gap]:
        """The gaps that overlap a range, in the order of their ends."""
        found = (
            gap
            for gap in self._gaps
            if gap.since < until and gap.until > since
            if not is_ahead(gap.until, until + self.watch.width)
        )
        return sorted(found, key=lambda gap: gap.until)

    def take_gap(self, gap: Gap) -> None:
        if gap.cause not in SILENCES:
            # A lost sample may have been dated earlier, by as much as those that arrive are.
            lateness = ceil(min(max(self.lateness, GRACE_SECONDS), MINUTE))
            gap = replace(gap, since=gap.since - lateness)
        for old in [old for old in self._gaps if old.cause == gap.cause]:
            overlaps = old.since <= gap.until and gap.since <= old.until
            # One from before the clock went back is ignored, and would hide this one with it.
            if overlaps and not is_ahead(old.until, gap.until):
                self._gaps.remove(old)
                gap = Gap(min(old.since, gap.since), max(old.until, gap.until), gap.cause)
        self._gaps.append(gap)

    def take(self, point: Point) -> None:
        if point.arrival > self._cutoff:
            self._deferred.append(point)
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

    def slide(self, now: Instant) -> None:
        if self._cutoff < now:
            self.admit(now, inf)  # Or deferred samples pile up while the reader is stalled.
        self.since = now - self.watch.span
        self._gaps = [gap for gap in self._gaps if gap.until > self.since]
        for series, buckets in list(self._buckets.items()):
            for start in [start for start in buckets if start + self.watch.width <= self.since]:
                del buckets[start]
            if not buckets:
                del self._buckets[series]

    def forget_from(self, time: Instant) -> None:
        self._gaps = [
            replace(g, until=min(g.until, int(time))) for g in self._gaps if g.since < time
        ]
        self._deferred = [point for point in self._deferred if point.time < time]
        for buckets in self._buckets.values():
            for start in [start for start in buckets if start >= time]:
                del buckets[start]

    def _bucket_for(self, series: Series, time: int) -> Bucket:
        buckets = self._buckets.setdefault(without_unit(series), {})
        start = time - time % self.watch.width
        if (bucket := buckets.get(start)) is None:
            bucket = buckets[start] = Bucket(sketch={} if self.watch.percentiles else None)
        return bucket

    def _at(self, buckets: Buckets, start: int) -> Bucket:
        return bucket_at(buckets, start, percentiles=self.watch.percentiles)

    def _merged(self, series: Iterable[Buckets], since: Instant, until: Instant) -> Bucket:
        merged = Bucket.empty(percentiles=self.watch.percentiles)
        for buckets in series:
            for start, bucket in buckets.items():
                if since <= start < until:
                    merged.merge(bucket)
        return merged


class Windows:
    """Routes samples to the windows that watch them. An unwatched sample costs one lookup."""

    def __init__(self, windows: Iterable[Window] = ()) -> None:
        self._by_key: dict[str, list[Window]] = {}
        self._routes: dict[Series, tuple[Window, ...]] = {}
        for window in windows:
            self.add(window)

    def add(self, window: Window) -> None:
        self._by_key.setdefault(_key(window.watch), []).append(window)
        self.forget_routes()

    def remove(self, window: Window) -> None:
        key = _key(window.watch)
        self._by_key[key].remove(window)
        if not self._by_key[key]:
            del self._by_key[key]
        self.forget_routes()

    def forget_routes(self) -> None:
        self._routes.clear()

    def watches_of(self, series: Series) -> list[Watch]:
        return [window.watch for window in self.of(series)]

    def has_metric(self, namespace: str, name: str) -> bool:
        metric = f"{namespace}\n{name}"
        return any(key == metric or key.startswith(f"{metric}\n") for key in self._by_key)

    def of(self, series: Series) -> tuple[Window, ...]:
        if series.startswith(GAP_PREFIX):
            return tuple(
                window
                for windows in self._by_key.values()
                for window in windows
                if affects(
                    series, window.watch.series, by_selector=window.watch.selector is not None
                )
            )
        near = (
            *self._by_key.get(without_unit(series), ()),
            *self._by_key.get(metric_of(series), ()),
        )
        return tuple(window for window in near if window.watch.wants(series)) if near else ()

    def take_points(self, points: list[Point]) -> None:
        if not self._by_key:
            return
        routes = self._routes
        for point in points:
            windows = routes.get(point.series)
            if windows is None:
                windows = routes[point.series] = self.of(point.series)
            if windows and point.series.startswith(GAP_PREFIX):
                (stored := Bucket()).add(point.value)
                self.take_minutes({point.series: {0: stored}})
                continue
            for window in windows:
                window.take(point)

    def take_minutes(self, minutes: dict[Series, Buckets]) -> None:
        for series, buckets in minutes.items():
            for window in self.of(series):
                if series.startswith(GAP_PREFIX):
                    for stored in buckets.values():
                        window.take_gap(gap_of(series, stored))
                else:
                    window.take_minutes(series, buckets)

    def slide(self, now: Instant) -> None:
        for windows in self._by_key.values():
            for window in windows:
                window.slide(now)

    def forget_from(self, time: Instant) -> None:
        for windows in self._by_key.values():
            for window in windows:
                window.forget_from(time)


@lru_cache(maxsize=4096)
def _dimensions_of(series: Series) -> Labels:
    """Cached, as autoscalers ask every second. Callers must not modify the result."""
    return parse(series).dimensions


def _key(watch: Watch) -> str:
    return without_unit(watch.series) if watch.selector is None else metric_of(watch.series)
