"""Accumulates the next one-minute rollup.

Every sample passes through here, so single values are only collected, at 8 bytes each, and
aggregated together when the rollup is written.
"""

from array import array
from collections.abc import Callable

from tidelog.services.metrics.series import Series
from tidelog.services.metrics.storage.buckets import MINUTE, Bucket, Buckets, Point, bucket_at

_BUCKET_BYTES = 40
_BIN_BYTES = 8


class PendingRollup:
    def __init__(self) -> None:
        self.size = 0
        """An upper bound on its stored size, in bytes."""
        self._values: dict[float, dict[Series, array[float]]] = {}
        self._summed: dict[Series, Buckets] = {}

    def take(self, points: list[Point]) -> None:
        self.size += len(points) * _BIN_BYTES
        start = end = 0.0
        for point in points:
            value = point.value
            if type(value) is not float:
                self._take_aggregate(point)
                continue
            if not start <= point.time < end:
                start = point.time // MINUTE * MINUTE
                end, minute = start + MINUTE, self._values.setdefault(start, {})
            try:
                minute[point.series].append(value)
            except KeyError:
                minute[point.series] = array("d", (value,))
                self.size += len(point.series.encode()) + _BUCKET_BYTES

    def _take_aggregate(self, point: Point) -> None:
        buckets, start = self._summed.setdefault(point.series, {}), _minute(point.time)
        if start not in buckets:
            self.size += len(point.series.encode()) + _BUCKET_BYTES
        bucket = bucket_at(buckets, start, percentiles=True)
        bins = len(bucket.sketch or ())
        bucket.add(point.value)
        self.size += max(len(bucket.sketch or ()) - bins, 0) * 2 * _BIN_BYTES

    def series(self) -> set[Series]:
        return set(self._summed).union(*self._values.values())

    def buckets(self, wanted: Callable[[Series], object] = bool) -> dict[Series, Buckets]:
        found: dict[Series, Buckets] = {}
        for start, minute in self._values.items():
            for series in filter(wanted, minute):
                found.setdefault(series, {})[int(start)] = Bucket.of(minute[series])
        for series in filter(wanted, self._summed):
            for start, bucket in self._summed[series].items():
                bucket_at(found.setdefault(series, {}), start, percentiles=True).merge(bucket)
        return found


def _minute(time: float) -> int:
    return int(time) // MINUTE * MINUTE
