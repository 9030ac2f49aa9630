"""Smooths a once-a-second metric without delaying real changes of load. Pure.

A one-minute average is stable but slow, and a two-second average is fast but noisy. So this
averages only the values since the last jump, and reports its uncertainty (`noise_margin`).
"""

from collections import deque
from itertools import islice
from math import fsum, sqrt
from typing import NamedTuple, TypeVar

T = TypeVar("T")

Row = tuple[float, ...]
"""One second's values: one for each pod, or just one. Their total is the load."""

LONGEST_SECONDS = 60
_JUMP_DEVIATIONS = 4
_DOUBT_DEVIATIONS = 3
_SMALLEST_JUMP = 0.1
_IDLE_SECONDS = 10
"""This many zeros end the average. A queue drains without a jump, and must still reach 0."""


class Bounds(NamedTuple):
    """What the estimates stay within."""

    lowest: Row
    highest: Row
    noise_margin: float
    """The widest."""


class NoiseFilter:
    def __init__(self) -> None:
        self._rows: deque[Row] = deque(maxlen=LONGEST_SECONDS)
        self._totals: deque[float] = deque(maxlen=LONGEST_SECONDS)
        self._squares: deque[float] = deque(maxlen=LONGEST_SECONDS - 1)
        """Of the differences between successive totals."""
        self._jumped = 0
        """The direction of a jump that the latest second confirmed."""
        self._equal = 0
        """How many of the latest rows are equal."""
        self._even = 0
        """How many of the latest rows have the same value for every pod."""

    def copy(self) -> "NoiseFilter":
        twin = NoiseFilter()
        twin._rows += self._rows
        twin._totals += self._totals
        twin._squares += self._squares
        twin._jumped, twin._equal, twin._even = self._jumped, self._equal, self._even
        return twin

    def add(self, row: Row) -> None:
        if self._jumped:
            self._keep(1)  # Drop the second in which the load jumped: it saw only a part of that.
        rows, totals, total = self._rows, self._totals, sum(row)
        self._equal = self._equal + 1 if rows and row == rows[-1] else 1
        self._even = self._even + 1 if row.count(row[0]) == len(row) else 0
        if totals:
            self._squares.append((total - totals[-1]) ** 2)
        rows.append(row)
        totals.append(total)
        direction = self._direction(totals[-2], len(totals) - 2) if len(totals) > 2 else 0
        is_confirmed = direction and direction == self._direction(total, len(totals) - 2)
        self._jumped = direction if is_confirmed else 0
        if self._jumped:
            self._keep(2)
        elif not total and self._equal == _IDLE_SECONDS < len(rows):
            self._keep(_IDLE_SECONDS)

    def repeat(self, seconds: int) -> None:
        """The same as adding the latest row that many times, but faster."""
        if not self._rows:
            return
        while seconds and not self._is_calm():
            self.add(self._rows[-1])
            seconds -= 1
        if not (seconds := min(seconds, LONGEST_SECONDS)):
            return
        self._rows.extend([self._rows[-1]] * seconds)
        self._totals.extend([self._totals[-1]] * seconds)
        self._squares.extend([0.0] * seconds)
        self._equal += seconds
        self._even += seconds if self._even else 0

    def estimate(self) -> tuple[Row, float]:
        """The values, and the fraction by which their total could be off."""
        rows, totals = self._rows, self._totals
        if self._jumped:
            return min(rows, key=lambda row: self._jumped * sum(row)), self._noise_margin(0)
        if self._equal >= len(rows):
            return rows[-1], self._noise_margin(0)
        mean = fsum(totals) / len(totals)
        noise_margin = self._noise_margin(mean)
        # The next second may show the latest to be a jump.
        if mean and self._direction(totals[-1], len(totals) - 1):
            noise_margin = max(noise_margin, abs(totals[-1] / mean - 1))
        return self._means(), noise_margin

    def bounds(self) -> Bounds | None:
        """Bounds on every estimate from now on, while the latest row repeats, if they are known."""
        rows = self._rows
        if not self._is_calm():
            return None
        if self._equal >= len(rows):
            return Bounds(rows[-1], rows[-1], self._noise_margin(0))
        if self._even < len(rows):
            return None
        earlier = list(self._totals)[: -self._equal]
        # After a single step, the average goes straight from where it is to the latest row.
        ends = (self._means(), rows[-1]) if min(earlier) == max(earlier) else rows
        # Repeats add no noise, and never leave fewer rows.
        return Bounds(min(ends), max(ends), self._noise_margin(min(map(abs, self._totals))))

    def _is_calm(self) -> bool:
        """Whether no repeat of the latest row can be taken for a jump."""
        if self._jumped or self._equal >= len(self._rows):
            return not self._jumped
        low, high = min(self._totals), max(self._totals)
        return high - low <= min(abs(low), abs(high)) * _least_jump(LONGEST_SECONDS)

    def _means(self) -> Row:
        rows = self._rows
        if self._even >= len(rows):
            return (fsum([row[0] for row in rows]) / len(rows),) * len(rows[0])
        return tuple([fsum(column) / len(rows) for column in zip(*rows, strict=True)])

    def _noise_margin(self, mean: float) -> float:
        count = len(self._rows)
        measured = _DOUBT_DEVIATIONS * self._noise(count) / sqrt(count) / abs(mean) if mean else 0
        return 1 / count**2 + measured  # A few seconds say little about their own noise.

    def _noise(self, count: int) -> float:
        """The standard deviation of the oldest totals, by differences, so a trend is not noise."""
        return sqrt(fsum(islice(self._squares, count - 1)) / (count - 1) / 2) if count > 1 else 0

    def _direction(self, total: float, count: int) -> int:
        """1 if it is clearly above that many of the oldest totals, -1 if clearly below, else 0."""
        mean = fsum(islice(self._totals, count)) / count
        gap = abs(total - mean)
        if gap <= abs(mean) * _least_jump(count) or gap <= _JUMP_DEVIATIONS * self._noise(count):
            return 0
        return 1 if total > mean else -1

    def _keep(self, latest: int) -> None:
        self._rows = _latest(self._rows, latest)
        self._totals = _latest(self._totals, latest)
        self._squares = _latest(self._squares, latest - 1)


def _latest(values: deque[T], count: int) -> deque[T]:
    return deque(islice(values, len(values) - count, None), values.maxlen)


def _least_jump(count: int) -> float:
    """As a fraction of the mean of that many totals."""
    return _SMALLEST_JUMP + 0.5 / count
