"""From samples to readings. Pure: whoever calls it says what time it is."""

from math import gcd
from typing import NamedTuple

from tidelog.services.metrics.buckets import MINUTE, Buckets, Point, add_points, bucket_at
from tidelog.services.metrics.series import Series, series_of, without_unit
from tidelog.shared.model.alarms import Alarm, Datapoint
from tidelog.shared.model.base import Instant, Number
from tidelog.shared.model.inputs import AlarmReading
from tidelog.shared.samples import EC2_NAMESPACE, OWN_NAMESPACE, scoped

GRACE_SECONDS = 0.2
"""How long after a period's end its reading waits for samples in flight."""


class Watch(NamedTuple):
    """What a watcher needs kept. Watchers with the same need share a track."""

    series: Series
    any_unit: bool
    width: int
    """The widest bucket that fits every period that it will ask about."""
    span: int

    @property
    def by_the_minute(self) -> bool:
        return self.width == MINUTE


class Track:
    """The buckets of one watch, from a time on."""

    def __init__(self, watch: Watch, now: Instant) -> None:
        self.watch = watch
        self.since = now - watch.span
        self.buckets: Buckets = {}

    def move_on(self, now: Instant) -> None:
        self.since = now - self.watch.span
        for start in [start for start in self.buckets if start < self.since]:
            del self.buckets[start]


class Tracks:
    """Hands samples to the tracks that want them. Any other series costs one look-up."""

    def __init__(self) -> None:
        self._by_series: dict[Series, list[Track]] = {}

    def add(self, track: Track) -> None:
        self._by_series.setdefault(without_unit(track.watch.series), []).append(track)

    def remove(self, track: Track) -> None:
        key = without_unit(track.watch.series)
        self._by_series[key].remove(track)
        if not self._by_series[key]:
            del self._by_series[key]

    def of(self, series: Series) -> list[Track]:
        near = self._by_series.get(without_unit(series))
        return [t for t in near if t.watch.any_unit or t.watch.series == series] if near else []

    def take_samples(self, samples: dict[Series, list[Point]]) -> None:
        for series, points in samples.items():
            for track in self.of(series):
                add_points(track.buckets, track.watch.width, points, track.since)

    def take_minutes(self, minutes: dict[Series, Buckets]) -> None:
        for series, buckets in minutes.items():
            for track in self.of(series):
                for start, bucket in buckets.items():
                    if start >= track.since:
                        bucket_at(track.buckets, start).merge(bucket)


def watch_of(alarm: Alarm) -> Watch:
    spec = alarm.spec
    built_in = spec.namespace in {OWN_NAMESPACE, EC2_NAMESPACE}
    dimensions = scoped(spec.dimensions, alarm.namespace) if built_in else spec.dimensions
    return Watch(
        series_of(spec.namespace, spec.metric_name, dimensions, spec.unit),
        any_unit=spec.unit is None,
        width=gcd(spec.period, spec.interval),
        # Its range ends at the latest boundary, which can be an interval and the grace ago.
        span=spec.range_periods * spec.period + spec.interval + 1,
    )


def latest_boundary(interval: int, now: Instant) -> int:
    """The time of the newest reading that is due."""
    return int(now - GRACE_SECONDS) // interval * interval


def read_alarm(alarm: Alarm, track: Track, time: int) -> AlarmReading:
    spec = alarm.spec
    periods = _periods(track.buckets, spec.period, time - spec.range_periods * spec.period, time)
    datapoints = tuple(
        Datapoint(start, Number(bucket.statistic(spec.statistic)), bucket.count)
        for start, bucket in periods.items()
    )
    return AlarmReading(datapoints, uid=alarm.uid, generation=alarm.generation, time=time)


def _periods(buckets: Buckets, period: int, since: int, until: int) -> Buckets:
    """Wider buckets, oldest first. They line up with the range, not with the clock."""
    periods: Buckets = {}
    for start in sorted(buckets):
        if since <= start < until:
            bucket_at(periods, start - (start - since) % period).merge(buckets[start])
    return periods
