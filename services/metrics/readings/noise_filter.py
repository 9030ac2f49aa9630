"""Smooths a once-a-second metric without delaying real changes of load. Pure.

A one-minute average is stable but slow, and a two-second average is fast but noisy. So this
averages only the values since the last jump, and reports its uncertainty (`noise_margin`).
"""

from collections import deque
from itertools import pairwise
from math import sqrt
from statistics import fmean

Row = tuple[float, ...]
"""One second's values: one for each pod, or just one. Their total is the load."""

LONGEST_SECONDS = 60
_JUMP_DEVIATIONS = 4
_DOUBT_DEVIATIONS = 3
_SMALLEST_JUMP = 0.1


class NoiseFilter:
    def __init__(self) -> None:
        self._rows: deque[Row] = deque(maxlen=LONGEST_SECONDS)
        self._totals: deque[float] = deque(maxlen=LONGEST_SECONDS)
        self._jumped = 0
        """The direction of a jump that the latest second confirmed."""

    def add(self, row: Row) -> None:
        # Drop the second in which the load jumped: it saw only a part of the change.
        self._keep(1 if self._jumped else LONGEST_SECONDS)
        self._rows.append(row)
        self._totals.append(sum(row))
        totals = list(self._totals)
        directions = {_direction(total, totals[:-2]) for total in totals[-2:]}
        self._jumped = directions.pop() if len(directions) == 1 else 0
        if self._jumped:
            self._keep(2)

    @property
    def is_flat(self) -> bool:
        """Whether more of the latest row would change nothing but the doubt."""
        return not self._rows or self._rows.count(self._rows[-1]) == len(self._rows)

    def repeat(self, seconds: int) -> None:
        """The same as adding the latest row that many times, but faster once the filter is flat."""
        while seconds and (self._jumped or not self.is_flat):
            self.add(self._rows[-1])
            seconds -= 1
        if self._rows:
            seconds = min(seconds, LONGEST_SECONDS)
            self._rows.extend([self._rows[-1]] * seconds)
            self._totals.extend([self._totals[-1]] * seconds)

    def estimate(self) -> tuple[Row, float]:
        """The values, and the fraction by which their total could be off."""
        rows, totals = self._rows, list(self._totals)
        # A few seconds say little about their own noise.
        noise_margin = 1 / len(rows) ** 2
        if self._jumped:
            return min(rows, key=lambda row: self._jumped * sum(row)), noise_margin
        if mean := fmean(totals):
            noise_margin += _DOUBT_DEVIATIONS * _noise(totals) / sqrt(len(totals)) / abs(mean)
            if _direction(totals[-1], totals[:-1]):  # The next second may show it to be a jump.
                noise_margin = max(noise_margin, abs(totals[-1] / mean - 1))
        return tuple(map(fmean, zip(*rows, strict=True))), noise_margin

    def _keep(self, latest: int) -> None:
        while len(self._rows) > latest:
            self._rows.popleft()
            self._totals.popleft()


def _noise(totals: list[float]) -> float:
    """The standard deviation, from successive differences so that a trend is not noise."""
    squares = [(later - earlier) ** 2 for earlier, later in pairwise(totals)]
    return sqrt(fmean(squares) / 2) if squares else 0


def _direction(total: float, earlier: list[float]) -> int:
    """1 if it is clearly above the earlier ones, -1 if clearly below, and otherwise 0."""
    if not earlier:
        return 0
    mean = fmean(earlier)
    least = abs(mean) * (_SMALLEST_JUMP + 0.5 / len(earlier))
    if (gap := abs(total - mean)) <= least or gap <= _JUMP_DEVIATIONS * _noise(earlier):
        return 0
    return 1 if total > mean else -1
