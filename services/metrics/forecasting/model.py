"""Forecasts a load one start delay ahead, and learns from each minute's mean. Pure.

The forecast is the present load plus three weighted terms: its distances from two moving
averages, and its usual change at this time of day. The weights start at 0, so a new model
forecasts no change. Loads are in pods, and minutes are counted from the epoch.
"""

from collections import deque
from math import sqrt
from typing import NamedTuple

from tidelog.services.metrics.forecasting.daily_pattern import DAY_MINUTES, DailyPattern
from tidelog.services.metrics.forecasting.margins import Margins
from tidelog.services.metrics.forecasting.weights import Terms, Weights
from tidelog.shared.model.base import Seconds
from tidelog.shared.model.scaling.forecast import Cause, horizon

_FAST_MINUTES, _SLOW_MINUTES = 3, 15
_LONGEST_BRIDGED_MINUTES = 5
"""After a longer gap, the moving averages say nothing about the present."""
_INITIAL_ERROR = 0.2
_MIN_ERROR = 0.02
_OUTLIER_ERRORS = 4
"""A miss by more typical errors than this counts for less, so that a spike skews no weight."""


class Prediction(NamedTuple):
    minute: int
    """When it was made."""
    load: float
    terms: Terms
    expected: float
    error: float


class Model:
    def __init__(self, time_zone: str) -> None:
        self.minutes = 0
        """How many it has learned from."""
        self.margins = Margins()
        self._pattern = DailyPattern(time_zone)
        self._weights = Weights()
        self._last: int | None = None
        self._fast = self._slow = 0.0
        self._hourly_error = self._daily_error = _INITIAL_ERROR
        self._pending: deque[Prediction] = deque()
        """Those whose minute has not come yet."""
        self._pattern_cache = (0, 0), 0.0
        """A cache of the daily pattern's answer, for a minute and a horizon."""

    def predict(self, minute: int, load: float, start_delay: Seconds) -> Prediction:
        fast, slow = (self._fast, self._slow) if self._continues_history(minute) else (load, load)
        if self._pattern_cache[0] != (asked := (minute, horizon(start_delay))):
            self._pattern_cache = asked, self._pattern.relative_change(*asked)
        terms = fast - load, slow - load, self._pattern_cache[1] * (slow + 1)
        first, second, third = self._weights.values
        expected = max(0, load + first * terms[0] + second * terms[1] + third * terms[2])
        # As with a count of arrivals, the error grows with the square root of the load.
        error = sqrt(expected + 1) * (0.3 * self._hourly_error + 0.7 * self._daily_error)
        return Prediction(minute, load, terms, expected, error + _MIN_ERROR)

    def cause_of(self, prediction: Prediction) -> Cause:
        """The term that does most to take the forecast to where it is."""
        change, weights = prediction.expected - prediction.load, self._weights.values
        if not change:
            return ""
        pulls = [w * term * change for w, term in zip(weights, prediction.terms, strict=True)]
        n = pulls.index(max(pulls))
        if n == 2:
            return "daily pattern" if weights[n] > 0 else ""
        return "average" if weights[n] > 0 else "trend"

    def learn(self, minute: int, load: float, start_delay: Seconds) -> Prediction | None:
        """Returns what had been predicted for this minute, if anything.

        Minutes may be missing, and after a clock is set back they may come again.
        """
        if minute == self._last:
            return None
        if not self._continues_history(minute):
            self._fast = self._slow = load
            self._pending.clear()
            self.margins.interrupt()
        made = self.predict(minute, load, start_delay)
        self.margins.backtest(load, made.expected, made.error, start_delay)
        if due := self._take_due(minute - horizon(start_delay)):
            self._learn_from_miss(due, load)
        self._pending.append(made)
        self._fast += (load - self._fast) / _FAST_MINUTES
        self._slow += (load - self._slow) / _SLOW_MINUTES
        self._pattern.learn(minute, load)
        self._last, self.minutes = minute, self.minutes + 1
        return due

    def _continues_history(self, minute: int) -> bool:
        return self._last is not None and 0 <= minute - self._last <= _LONGEST_BRIDGED_MINUTES

    def _take_due(self, made_at: int) -> Prediction | None:
        while self._pending and self._pending[0].minute < made_at:
            self._pending.popleft()
        return (
            self._pending.popleft()
            if self._pending and self._pending[0].minute == made_at
            else None
        )

    def _learn_from_miss(self, due: Prediction, load: float) -> None:
        miss = abs(load - due.expected)
        importance = 1 / (due.error**2 * max(1, miss / (_OUTLIER_ERRORS * due.error)))
        self._weights.learn(due.terms, load - due.load, importance)
        scaled = miss / sqrt(due.expected + 1)
        self._hourly_error += (scaled - self._hourly_error) / 60
        self._daily_error += (scaled - self._daily_error) / min(self.minutes + 2, DAY_MINUTES)
