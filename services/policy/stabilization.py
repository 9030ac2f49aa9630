"""An autoscaler's recent wishes. They are too many for the log, so they live only in memory."""

from collections import deque

from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.log.inputs import Extreme
from tidelog.shared.model.scaling.metric_targets import Behavior

_GAP_SECONDS = 10


class Wishes:
    """What was not seen is taken to have been a wish for the size as it is.

    So after a start, a restart or a gap in the readings, a whole window passes before it moves.
    """

    def __init__(self, paces: Behavior) -> None:
        self._lowest = _Window(paces.scale_up.stabilization_window_seconds, sign=-1)
        self._highest = _Window(paces.scale_down.stabilization_window_seconds, sign=1)
        self._noted: Instant | None = None

    def note(self, wish: int, now: Instant) -> None:
        self._noted = now
        self._lowest.note(wish, now)
        self._highest.note(wish, now)

    def extremes(self, size: int, now: Instant) -> tuple[Extreme | None, Extreme | None]:
        """The lowest and the highest."""
        if not self._is_current(now):
            self.note(size, now)
        return self._lowest.extreme(now), self._highest.extreme(now)

    def need(self, size: int, now: Instant) -> int:
        """The least that it would agree to."""
        if not self._is_current(now):
            return size
        highest = self._highest.extreme(now)
        return highest.size if highest else self._highest.latest

    def _is_current(self, now: Instant) -> bool:
        return self._noted is not None and abs(now - self._noted) <= _GAP_SECONDS


class _Window:
    """It keeps only the wishes that could yet be the extreme, which is then the oldest."""

    def __init__(self, length: Seconds, sign: int) -> None:
        self.latest = 0
        self._length, self._sign = length, sign
        self._wishes: deque[Extreme] = deque()

    def note(self, wish: int, now: Instant) -> None:
        while self._wishes and self._sign * self._wishes[-1].size <= self._sign * wish:
            self._wishes.pop()
        self._wishes.append(Extreme(wish, now + self._length))
        self.latest = wish

    def extreme(self, now: Instant) -> Extreme | None:
        # One from before the clock was set back would never leave.
        while self._wishes and (
            self._wishes[0].until <= now or is_ahead(self._wishes[0].until - self._length, now)
        ):
            self._wishes.popleft()
        return self._wishes[0] if self._wishes else None
