"""Samples, and the summaries that every statistic is taken from."""

from collections.abc import Iterable
from itertools import repeat
from math import inf

from msgspec import Struct

from tidelog.shared.model.alarms import Statistic
from tidelog.shared.model.base import Instant
from tidelog.shared.samples import Sample, StatisticSet

MINUTE = 60

Measured = float | list[tuple[float, int]] | StatisticSet
"""One value, values with their counts, or a summary: as it was published."""


def measured(sample: Sample) -> Measured:
    if sample.value is not None:
        return sample.value
    if sample.statistic_values is not None:
        return sample.statistic_values
    pairs = zip(sample.values or (), sample.counts or repeat(1), strict=False)
    return [(value, int(count)) for value, count in pairs if count]


class Point(Struct, array_like=True, gc=False):
    """A sample of a known series. It counts at its time, and was known from its arrival."""

    time: Instant
    value: Measured
    arrival: Instant


class Bucket(Struct, array_like=True, gc=False):
    """Two buckets merge into just what one would have been, so samples may come in any order."""

    count: int = 0
    total: float = 0.0
    least: float = inf
    greatest: float = -inf

    def add(self, given: Measured) -> None:
        if isinstance(given, StatisticSet):
            self.merge(Bucket(int(given.sample_count), given.sum, given.minimum, given.maximum))
            return
        for value, count in given if isinstance(given, list) else ((given, 1),):
            self.count += count
            self.total += value * count
            self.least = min(self.least, value)
            self.greatest = max(self.greatest, value)

    def merge(self, other: "Bucket") -> None:
        self.count += other.count
        self.total += other.total
        self.least = min(self.least, other.least)
        self.greatest = max(self.greatest, other.greatest)

    def statistic(self, name: Statistic) -> float:
        return {
            "Average": self.total / self.count,
            "Sum": self.total,
            "Minimum": self.least,
            "Maximum": self.greatest,
            "SampleCount": self.count,
        }[name]


Buckets = dict[int, Bucket]
"""By their start, a multiple of their width since the epoch. None is empty."""


def bucket_at(buckets: Buckets, start: int) -> Bucket:
    return buckets.get(start) or buckets.setdefault(start, Bucket())


def add_points(buckets: Buckets, width: int, points: Iterable[Point], since: Instant = 0) -> None:
    for point in points:
        if point.time >= since and point.value != []:
            bucket_at(buckets, int(point.time) // width * width).add(point.value)
