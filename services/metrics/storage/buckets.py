"""Points (validated samples) and buckets (the aggregates that statistics are computed from)."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import repeat
from math import ceil, inf

from msgspec import Struct

from tidelog.services.metrics.series import Series
from tidelog.services.metrics.storage.sketch import Sketch, bin_of, sketch_of, value_at
from tidelog.shared.messages.samples import Sample, StatisticSet
from tidelog.shared.model.alarms.alarm import percentile_of
from tidelog.shared.model.base import Instant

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
    """A validated sample. `time` is its timestamp, and `arrival` is when it was received."""

    series: Series
    time: Instant
    value: Measured
    arrival: Instant


class Bucket(Struct, array_like=True, gc=False):
    """Like CloudWatch's StatisticSet, plus a sketch. Merging is exact, so order does not matter."""

    count: int = 0
    total: float = 0.0
    least: float = inf
    greatest: float = -inf
    sketch: Sketch | None = None
    """None if it gives no percentiles: they were not wanted, or cannot be known."""

    @staticmethod
    def empty(*, percentiles: bool) -> "Bucket":
        return Bucket(sketch={} if percentiles else None)

    @staticmethod
    def of(values: Sequence[float]) -> "Bucket":
        """The same as adding the values one by one, but several times faster."""
        least = min(values)
        sketch = sketch_of(values) if least >= 0 else None
        return Bucket(len(values), sum(values), least, max(values), sketch)

    def add(self, given: Measured) -> None:
        if isinstance(given, list):
            for value, count in given:
                self._add(value, count)
        elif not isinstance(given, StatisticSet):
            self._add(given, 1)
        elif given.minimum == given.maximum:
            self._add(given.minimum, int(given.sample_count))
        elif given.sample_count == 1:
            self._add(given.sum, 1)
        else:
            self.merge(Bucket(int(given.sample_count), given.sum, given.minimum, given.maximum))

    def _add(self, value: float, count: int) -> None:
        self.count += count
        self.total += value * count
        self.least = min(self.least, value)
        self.greatest = max(self.greatest, value)
        if value < 0:
            self.sketch = None  # As in CloudWatch.
        elif value and self.sketch is not None:
            key = bin_of(value)
            self.sketch[key] = self.sketch.get(key, 0) + count

    def merge(self, other: "Bucket") -> None:
        self.count += other.count
        self.total += other.total
        self.least = min(self.least, other.least)
        self.greatest = max(self.greatest, other.greatest)
        if self.sketch is None or other.sketch is None:
            self.sketch = None
        else:
            for key, count in other.sketch.items():
                self.sketch[key] = self.sketch.get(key, 0) + count

    def statistic(self, name: str) -> float | None:
        """Such as `Average` or `p99.9`. None if it is empty, or gives no percentiles."""
        if not self.count:
            return None
        if name == "Average":
            return self.total / self.count
        if (share := percentile_of(name)) is not None:
            return self._percentile(share)
        return {
            "Sum": self.total,
            "Minimum": self.least,
            "Maximum": self.greatest,
            "SampleCount": self.count,
        }[name]

    def _percentile(self, share: Fraction) -> float | None:
        """By nearest rank: the least value that this share of them do not exceed."""
        return None if self.sketch is None else self.at_rank(ceil(share * self.count))

    def at_rank(self, rank: int) -> float:
        """The value of this rank in ascending order, counting from 1."""
        assert self.sketch is not None
        if rank <= 1:
            return self.least
        if rank == self.count:
            return self.greatest
        return min(max(value_at(self.sketch, self.count - rank), self.least), self.greatest)


Buckets = dict[int, Bucket]
"""By their start, a multiple of their width since the epoch."""


def bucket_at(buckets: Buckets, start: int, *, percentiles: bool) -> Bucket:
    return buckets.get(start) or buckets.setdefault(start, Bucket.empty(percentiles=percentiles))
