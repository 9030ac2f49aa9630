"""A histogram of durations since the process started."""

from bisect import bisect_left
from time import perf_counter

import msgspec

from tidelog.shared.model.base import Seconds

BOUNDS: tuple[Seconds, ...] = (1e-4, 5e-4, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5)


class Timings(msgspec.Struct):
    """`counts` has a bucket for each of BOUNDS, and a last one for anything longer."""

    counts: list[int] = msgspec.field(default_factory=lambda: [0] * (len(BOUNDS) + 1))
    seconds: Seconds = 0

    def lap(self, began: float) -> float:
        """Record the time since `began`, a `perf_counter` value, and return the current value."""
        now = perf_counter()
        self.counts[bisect_left(BOUNDS, now - began)] += 1
        self.seconds += now - began
        return now
