"""A load's usual course through the day. Pure."""

from array import array
from collections import deque
from datetime import datetime
from zoneinfo import ZoneInfo

DAY_MINUTES = 1440
_DAYS_AVERAGED = 4
_LEVEL_MINUTES = 20
"""Today's level is compared with that of this many usual minutes. They are written that much
later, or today would predict itself."""


class DailyPattern:
    """Minutes are counted from the epoch."""

    def __init__(self, time_zone: str) -> None:
        self._zone = ZoneInfo(time_zone)
        self._loads = array("d", bytes(8 * DAY_MINUTES))
        self._days = array("B", bytes(DAY_MINUTES))
        self._unwritten: deque[tuple[int, float]] = deque()

    def learn(self, minute: int, load: float) -> None:
        self._unwritten.append((self._slot(minute), load))
        if len(self._unwritten) >= _LEVEL_MINUTES:
            slot, load = self._unwritten.popleft()
            self._days[slot] = min(self._days[slot] + 1, _DAYS_AVERAGED)
            self._loads[slot] += (load - self._loads[slot]) / self._days[slot]

    def relative_change(self, minute: int, ahead: int) -> float:
        """The usual change over the next minutes, over the usual level plus 1. 0 if not known."""
        slot = self._slot(minute)
        then, now = self._mean(slot + ahead + 1, 3), self._mean(slot, 3)
        level = self._mean(slot, _LEVEL_MINUTES)
        return 0 if then is None or now is None or level is None else (then - now) / (level + 1)

    def _mean(self, last: int, minutes: int) -> float | None:
        """Of those slots that have been seen. The others hold 0."""
        first = (last - minutes + 1) % DAY_MINUTES
        end, wrapped = first + minutes, max(0, first + minutes - DAY_MINUTES)
        seen = minutes - (self._days[first:end] + self._days[:wrapped]).count(0)
        return sum(self._loads[first:end] + self._loads[:wrapped]) / seen if seen else None

    def _slot(self, minute: int) -> int:
        local = datetime.fromtimestamp(minute * 60, self._zone)
        return local.hour * 60 + local.minute
