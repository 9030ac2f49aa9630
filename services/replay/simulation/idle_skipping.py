"""Runs the autoscalers' once-a-second passes, skipping those in which nothing can change.

A pass has the same result as the one before, until a sample differs, the world changes, or a time
comes that the metrics or the policy service names as its `next_change`. Both services are told of
the skipped passes, so that their averages and stabilization windows stay exact.
"""

import asyncio
from contextlib import suppress
from math import ceil, inf

from tidelog.services.metrics.readings.autoscalers import CADENCE, AutoscalerReadings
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
        # Simulated pods share their load evenly, so only recorded ones are worth ranking.
        self._metrics = AutoscalerReadings(
            runtime, feed.watches, feed.live, self._deliver, lambda: feed.has_real_pods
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
        if self._feed.has_unreported_change or (due := self._metrics.next_change(readings)) <= now:
            return now
        decisions = map(self._policies.next_change, readings)
        return min(due, *decisions, self._feed.next_change, self._skips_until)

    async def _wait_for_pass(self, last: float, due: Instant) -> int:
        """Wait for the first pass at or after `due`, or after the world changes."""
        clock = self._runtime.backend.clock
        if due > last + 1 + _PASS_AT and not self._changed.is_set():
            timeout = None if due == inf else due - _ROUNDING_SECONDS - clock()
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._changed.wait()
        second = int(max(last + 1, ceil(clock() - _PASS_AT)))
        await asyncio.sleep(second + _PASS_AT - clock())
        return second

    def _report_skipped(self, skipped: int, last: int) -> None:
        self._metrics.repeat_pass(skipped)
        for reading in self._last_readings:
            self._policies.repeat_until(reading, round(last + _PASS_AT, 3))
