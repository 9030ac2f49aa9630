"""Samples, and the summaries that every statistic is taken from."""

from collections.abc import Iterable
from math import inf

from msgspec import Struct

from tidelog.shared.model.alarms import Statistic
from tidelog.shared.model.base import Instant

MINUTE = 60


class Point(Struct, array_like=True, gc=False):
    """A sample of a known series. It counts at its time, and was known from its arrival."""

    time: Instant
    value: float
    arrival: Instant


class Bucket(Struct, array_like=True, gc=False):
    """Two buckets merge into just what one would have been, so samples may come in any order."""

    count: int = 0
    total: float = 0.0
    least: float = inf
    greatest: float = -inf

    def add(self, value: float) -> None:
        self.count += 1
        self.total += value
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
        if point.time >= since:
            bucket_at(buckets, int(point.time) // width * width).add(point.value)
