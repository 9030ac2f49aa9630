"""Runs the autoscalers' once-a-second passes, skipping those that cannot scale.

Until a sample differs, the world changes or a deadline comes, only the noise filters move. So the
metrics service can tell the values of the readings to come, and the policy service the first that
scales. Both are told of the skipped passes, so that their filters and windows stay exact.
"""

import asyncio
from math import ceil, inf

from tidelog.services.metrics.readings.autoscaler_samples import CADENCE
from tidelog.services.metrics.readings.autoscalers import AutoscalerReadings
from tidelog.services.policy.service import PolicyService
from tidelog.services.replay.simulation.feed import Feed
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.events.sizes import Held, WouldScale
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.inputs import ScalerReading
from tidelog.shared.runtime.runtime import Runtime

_PASS_AT = CADENCE.delay
"""How far into each second a pass is due."""
_ROUNDING_SECONDS = 0.01
"""Waking this much early keeps rounding from missing a pass that is due exactly at a deadline."""


class IdleSkipper:
    def __init__(
        self, runtime: Runtime, feed: Feed, policies: PolicyService, skips_until: Instant
    ) -> None:
        self._runtime = runtime
        self._feed = feed
        self._policies = policies
        self._skips_until = skips_until
        self._metrics = AutoscalerReadings(
            runtime, feed.watches, feed.live, feed.forecasts, failures={}, send=self._deliver
        )
        self._last_readings: list[ScalerReading] = []
        self._changed = asyncio.Event()
        feed.watches.on_change.append(self._changed.set)

    async def run(self) -> None:
        last = -inf
        with self._runtime.replica.listening(self._on_commit):
            while True:
                second = await self._wait_for_pass(last, self._next_change())
                if self._last_readings and second > last + 1:
                    self._report_skipped(int(second - last) - 1, second - 1)
                await self._feed.catch_up()
                self._changed.clear()
                self._last_readings, last = [], second
                # Simulated pods share their load evenly, so only recorded ones are worth ranking.
                self._metrics.ranks_pods = self._feed.has_real_pods
                await self._metrics.make_pass(second)

    async def _deliver(self, reading: ScalerReading) -> None:
        self._last_readings.append(reading)
        self._policies.take(reading)

    def _on_commit(self, entry: Entry, _: list[Resource]) -> None:
        if not all(isinstance(event, Held | WouldScale) for event in entry.commit.events):
            self._changed.set()

    def _next_change(self) -> Instant:
        now, readings = self._runtime.now(), self._last_readings
        if not self._metrics.scalers_to_read():
            return inf
        due = min(self._feed.next_change, self._skips_until)
        if self._feed.has_unreported_change or self._changed.is_set() or due <= now:
            return now
        due = min(due, self._metrics.next_change(readings))
        for reading in readings:
            due = self._policies.next_change(reading, self._metrics.outlook(reading), due)
        return due

    async def _wait_for_pass(self, last: float, due: Instant) -> int:
        """Wait for the first pass at or after `due`, or after the world changes."""
        clock = self._runtime.backend.clock
        if due > last + 1 + _PASS_AT and not self._changed.is_set():
            planned = (
                due if due == inf else _pass_after(last, max(clock(), due - _ROUNDING_SECONDS))
            )
            try:
                async with asyncio.timeout(None if due == inf else planned + _PASS_AT - clock()):
                    await self._changed.wait()
            except TimeoutError:
                return int(planned)
            second = int(min(planned, _pass_after(last, clock())))
        else:
            second = _pass_after(last, clock())
        await asyncio.sleep(second + _PASS_AT - clock())
        return second

    def _report_skipped(self, skipped: int, last: int) -> None:
        self._metrics.repeat_pass(skipped)
        for reading in self._last_readings:
            self._policies.repeat_until(reading, round(last + _PASS_AT, 3))


def _pass_after(last: float, time: Instant) -> int:
    """The first pass that is due at or after this time, and has not been made."""
    return int(max(last + 1, ceil(time - _PASS_AT)))
