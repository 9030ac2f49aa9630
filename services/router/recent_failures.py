"""Counts each Service's requests and failures over the last minute, for the list of problems."""

from collections import deque

from tidelog.services.router.request_metrics import Traffic
from tidelog.shared.model.base import Uid

_MEASUREMENTS_PER_PERIOD = 10
_PERIODS = 6
_FEWEST_PERIODS = 3

Counts = tuple[int, int]
"""Requests, and those of them that failed."""


class RecentFailures:
    def __init__(self) -> None:
        self.by_service: dict[Uid, list[Counts]] | None = None
        """Each period's counts, oldest first, for the Services that had a failure. None until
        there are enough periods to judge by."""
        self._periods: deque[dict[Uid, Counts]] = deque(maxlen=_PERIODS)
        self._current: dict[Uid, Counts] = {}
        self._measurements = 0

    def add(self, traffic: Traffic) -> None:
        """Call it once a second."""
        for (service, _), stats in traffic.items():
            requests, failed = self._current.get(service, (0, 0))
            self._current[service] = (requests + stats.requests, failed + stats.failed)
        self._measurements += 1
        if self._measurements % _MEASUREMENTS_PER_PERIOD:
            return
        periods = self._periods
        periods.append(self._current)
        self._current = {}
        if len(periods) >= _FEWEST_PERIODS:
            failing = (uid for period in periods for uid, (_, failed) in period.items() if failed)
            self.by_service = {uid: [each.get(uid, (0, 0)) for each in periods] for uid in failing}
