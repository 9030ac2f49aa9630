"""Chooses the margin, by backtesting the scaling rule with a range of margins. Pure.

A backtest depends on the load alone. So it works in shadow mode, and a workload that is held at
its maximum does not widen the margin.
"""

from bisect import bisect_left
from collections import deque
from math import ceil, exp

from tidelog.shared.model.base import Seconds
from tidelog.shared.model.scaling.forecast import SCALE_IN_ERRORS, SCALE_IN_SECONDS, horizon

_FACTORS = (0, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24)
"""The margins that are backtested, in typical errors."""
_DECAY = 1 - 1 / (7 * 1440)
"""Applied each minute, so that the backtest remembers about a week."""
_PRIOR_MINUTES = 360
_PRIOR_SHORT = 0.3
"""With no history, a factor of k is taken to be short for this share of the time, over e^k."""


class Margins:
    """Each list has one number for each of the factors."""

    def __init__(self) -> None:
        self._minutes: float = _PRIOR_MINUTES
        self._short = [_PRIOR_MINUTES * _PRIOR_SHORT * exp(-factor) for factor in _FACTORS]
        self._sizes: deque[list[int]] = deque()
        self._most_kept: deque[list[int]] = deque(maxlen=SCALE_IN_SECONDS // 60 + 1)
        self._factors: dict[float, tuple[float, bool]] = {}
        """A cache for this minute, by objective."""

    def interrupt(self) -> None:
        """The next minute does not follow on from the last."""
        self._sizes.clear()
        self._most_kept.clear()

    def backtest(self, load: float, expected: float, error: float, start_delay: Seconds) -> None:
        slack, ahead = SCALE_IN_ERRORS * error, horizon(start_delay)
        wanted = [pods if (pods := expected + k * error) > load else load for k in _FACTORS]
        self._most_kept.append([ceil(each + slack) for each in wanted])
        sizes = list(map(ceil, wanted))
        if self._sizes:
            kept = map(min, self._sizes[-1], map(max, *self._most_kept))
            sizes = list(map(max, sizes, kept))
        while len(self._sizes) > ahead:
            self._sizes.popleft()
        # The pods that are ready are the fewest that were asked for within one start delay.
        # So the oldest size counts for only the first part of this minute.
        first_part = start_delay / 60 - (ahead - 1) if len(self._sizes) == ahead else 1
        short = [0.0] * len(_FACTORS)
        for age, earlier in enumerate(self._sizes):
            lacking = bisect_left(earlier, load)  # A wider margin never has fewer pods.
            short[:lacking] = [1 if age else first_part] * lacking
        self._short = [_DECAY * old + new for old, new in zip(self._short, short, strict=True)]
        self._minutes = _DECAY * self._minutes + 1
        self._sizes.append(sizes)
        self._factors.clear()

    def factor(self, objective: float) -> tuple[float, bool]:
        """The least factor that would have met the objective, and whether there is one."""
        if objective not in self._factors:
            self._factors[objective] = self._least_factor(objective * self._minutes)
        return self._factors[objective]

    def _least_factor(self, allowed: float) -> tuple[float, bool]:
        for n, short in enumerate(self._short):
            if short <= allowed:
                if n == 0:
                    return 0, True
                between = (self._short[n - 1] - allowed) / (self._short[n - 1] - short)
                return _FACTORS[n - 1] + between * (_FACTORS[n] - _FACTORS[n - 1]), True
        return _FACTORS[-1], False
