"""The stabilization window: an autoscaler scales only as far as its recent results agree.

There is a recommendation every second, too many for the log, so they are kept only in memory.
"""

from collections import deque

from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.log.inputs import RecommendationHistory, WindowLimit
from tidelog.shared.model.scaling.autoscaler import Assessment
from tidelog.shared.model.scaling.metric_targets import Behavior
from tidelog.shared.model.scaling.steps_and_reasons import Stabilized, Steps

_GAP_SECONDS = 10


def stabilize(
    wanted: int, size: int, scaling_behavior: Behavior, recall: RecommendationHistory
) -> Steps:
    """Scale only as far as every recommendation in that direction's window asked for."""
    if wanted > size and (lowest := recall.lowest) and lowest.size < wanted:
        window = scaling_behavior.scale_up.stabilization_window_seconds
        return (Stabilized(max(size, lowest.size), "up", window, lowest.until),)
    if wanted < size and (highest := recall.highest) and highest.size > wanted:
        window = scaling_behavior.scale_down.stabilization_window_seconds
        return (Stabilized(min(size, highest.size), "down", window, highest.until),)
    return ()


def recommendation_of(assessment: Assessment) -> int:
    """The size that goes into the windows: what the metrics asked for, if they were consulted."""
    return assessment.size if assessment.recommendation is None else assessment.recommendation


def window_ends(recall: RecommendationHistory, recommended: int) -> list[Instant]:
    """When the extremes that differ from the current recommendation leave their windows."""
    extremes = (recall.lowest, recall.highest)
    return [each.until for each in extremes if each and each.size != recommended]


class Recommendations:
    """One autoscaler's recent recommendations, in a window for each direction.

    Time without readings counts as recommending the current size. So after a start, a restart or
    a gap in the readings, a whole window passes before it scales.
    """

    def __init__(self, scaling_behavior: Behavior) -> None:
        self._lowest = _Window(scaling_behavior.scale_up.stabilization_window_seconds, sign=-1)
        self._highest = _Window(scaling_behavior.scale_down.stabilization_window_seconds, sign=1)
        self._noted: Instant | None = None
        self._scaling_behavior = scaling_behavior

    def copy(self) -> "Recommendations":
        twin = Recommendations(self._scaling_behavior)
        twin._lowest, twin._highest = self._lowest.copy(), self._highest.copy()
        twin._noted = self._noted
        return twin

    def note(self, wanted: int, now: Instant) -> None:
        self._noted = now
        self._lowest.note(wanted, now)
        self._highest.note(wanted, now)

    def extremes(self, size: int, now: Instant) -> tuple[WindowLimit | None, WindowLimit | None]:
        """The lowest and the highest."""
        if not self._is_current(now):
            self.note(size, now)
        return self._lowest.extreme(now), self._highest.extreme(now)

    def need(self, size: int, now: Instant) -> int:
        """The highest recent recommendation, or the present size if none is recent."""
        if not self._is_current(now):
            return size
        highest = self._highest.extreme(now)
        return highest.size if highest else self._highest.latest

    def _is_current(self, now: Instant) -> bool:
        return self._noted is not None and abs(now - self._noted) <= _GAP_SECONDS


class _Window:
    """A sliding minimum or maximum. It keeps only values that can still become the extreme."""

    def __init__(self, length: Seconds, sign: int) -> None:
        self.latest = 0
        self._length, self._sign = length, sign
        self._candidates: deque[WindowLimit] = deque()

    def copy(self) -> "_Window":
        twin = _Window(self._length, self._sign)
        twin.latest, twin._candidates = self.latest, self._candidates.copy()
        return twin

    def note(self, wanted: int, now: Instant) -> None:
        while self._candidates and self._sign * self._candidates[-1].size <= self._sign * wanted:
            self._candidates.pop()
        self._candidates.append(WindowLimit(wanted, now + self._length))
        self.latest = wanted

    def extreme(self, now: Instant) -> WindowLimit | None:
        # Also drop values dated in the future, which a clock that was set back leaves behind.
        while self._candidates and (
            self._candidates[0].until <= now
            or is_ahead(self._candidates[0].until - self._length, now)
        ):
            self._candidates.popleft()
        return self._candidates[0] if self._candidates else None
