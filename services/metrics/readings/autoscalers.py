"""Sends each HorizontalPodAutoscaler and target-tracking policy a reading, every second.

A reading describes the instant at which it was due, however late it is made. It uses only the
samples that had arrived and the pods that were running by then, so a replay makes the same one.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from math import inf

from tidelog.services.metrics.forecasting.forecasts import Forecasts
from tidelog.services.metrics.forecasting.load import UnfilteredReader
from tidelog.services.metrics.readings.autoscaler_deadlines import deadlines
from tidelog.services.metrics.readings.autoscaler_failures import with_failures
from tidelog.services.metrics.readings.autoscaler_missing_data import measure_metric
from tidelog.services.metrics.readings.autoscaler_outlook import Outlook
from tidelog.services.metrics.readings.autoscaler_samples import (
    CADENCE,
    LatestSamples,
    is_built_in,
)
from tidelog.services.metrics.readings.autoscaler_values import MetricReader
from tidelog.services.metrics.readings.watches import BEHIND_SECONDS, Watches
from tidelog.services.metrics.series import LiveSeries
from tidelog.shared.config import POLICY
from tidelog.shared.model.base import Instant, Uid
from tidelog.shared.model.log.inputs import ScalerReading
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.rules.scale_to_zero import bounds_of
from tidelog.shared.runtime.client import send_signal
from tidelog.shared.runtime.runtime import Runtime


class AutoscalerReadings:
    def __init__(
        self,
        runtime: Runtime,
        watches: Watches,
        live: LiveSeries,
        forecasts: Forecasts,
        failures: Mapping[Uid, str],
        *,
        send: Callable[[ScalerReading], Awaitable[None]] | None = None,
    ) -> None:
        """By default, readings go over the bus.

        `failures` says, at any time, why each MetricSource's latest poll gave nothing.
        """
        self.ranks_pods = True
        """Whether readings list the pods by how busy they are."""
        self._failures = failures
        self._send = send or self._send_to_policy_service
        self._runtime = runtime
        self._world = runtime.world
        self._watches = watches
        self._live = live
        self._forecasts = forecasts
        self._readers: dict[tuple[Uid, int], list[MetricReader]] = {}
        self._samples = LatestSamples(watches, live, runtime.backend.clock)

    async def run(self) -> None:
        clock = self._runtime.backend.clock
        last = CADENCE.latest(clock())
        while True:
            if not self.scalers_to_read():
                self._samples.release_unused()
                self._forecasts.keep_only([])
                self._watches.forget(self)
                self._live.wanted_names = set()
                await self._runtime.replica.until(self.scalers_to_read)
                last = CADENCE.latest(clock())
            if CADENCE.latest(clock()) == last:
                await asyncio.sleep(CADENCE.after(clock()) - clock() + 0.001)
            due = CADENCE.latest(clock())
            needs_published = self._samples.needs_published
            if await self._watches.catches_up(self, needs_published=needs_published):
                self._samples.behind_since = None
            else:
                self._samples.behind_since = self._samples.behind_since or due
            # Catch up on missed passes, unless they are too old or the clock has jumped.
            for second in range(last + 1 if 0 <= due - last <= BEHIND_SECONDS else due, due + 1):
                await self.make_pass(second)
            last = due

    def scalers_to_read(self) -> list[Scaler]:
        return [scaler for scaler in self._world.all(Scaler) if scaler.spec.metric_targets]

    def next_change(self, readings: list[ScalerReading]) -> Instant:
        """When the latest pass's readings could first differ from their `outlook`."""
        now = self._runtime.now()
        times = (time for reading in readings for time in deadlines(self._world, reading))
        forecasts = map(self._forecasts.next_change, readings)
        return min((time for time in (*times, *forecasts) if time > now), default=inf)

    def outlook(self, reading: ScalerReading) -> Outlook:
        """What follows a reading of the latest pass, given the same samples and world."""
        return Outlook(self._readers[reading.uid, reading.generation], reading.values)

    def repeat_pass(self, times: int) -> None:
        """Update the noise filters as if the latest pass had been repeated that many times."""
        for readers in self._readers.values():
            for reader in readers:
                reader.noise_filter.repeat(times)
        self._forecasts.repeat_pass(times)

    async def make_pass(self, second: int) -> None:
        """Make and send one reading for each autoscaler."""
        now, scalers = round(second + CADENCE.delay, 3), self.scalers_to_read()
        keys = [(scaler.uid, scaler.generation) for scaler in scalers]
        self._readers = {key: self._readers[key] for key in keys if key in self._readers}
        self._forecasts.keep_only(scalers)
        self._live.wanted_names = {
            metric.name
            for scaler in scalers
            for metric in scaler.spec.metric_targets
            if not metric.namespace
        }
        if unread := await self._read_each(scalers, now):
            await self._samples.load_new()
            await self._read_each(unread, now)
        self._samples.release_unused()

    async def _read_each(self, scalers: list[Scaler], now: Instant) -> list[Scaler]:
        """Returns those whose history is still being loaded."""
        unread = []
        for scaler in scalers:
            if target := self._world.find(Workload, scaler.namespace, scaler.spec.target):
                if reading := self._read(scaler, target, now):
                    await self._send(reading)
                else:
                    unread.append(scaler)
        return unread

    async def _send_to_policy_service(self, reading: ScalerReading) -> None:
        await send_signal(self._runtime.backend.bus, POLICY, reading)

    def _read(self, scaler: Scaler, target: Workload, now: Instant) -> ScalerReading | None:
        self._samples.is_loading = False
        metric_targets, namespace = scaler.spec.metric_targets, scaler.namespace
        pods = [pod for pod in self._world.pods_of(target) if pod.active]
        found = [
            {
                watch: self._samples.latest_by(watch, metric, now)
                for watch in self._samples.watches_of(metric, namespace)
            }
            for metric in metric_targets
        ]
        least_busy = self._samples.least_busy(pods, namespace, now) if self.ranks_pods else ()
        can_scale_to_zero = bounds_of(scaler, target)[0] == 0
        has_requests = (
            self._samples.has_requests(self._world, target, now) if can_scale_to_zero else None
        )
        if self._samples.is_loading:
            return None
        if (key := (scaler.uid, scaler.generation)) not in self._readers:
            kind = UnfilteredReader if scaler.spec.forecast else MetricReader
            self._readers[key] = [
                kind(metric, built_in=is_built_in(metric)) for metric in metric_targets
            ]
        readers = zip(self._readers[key], found, strict=True)
        reading = ScalerReading(
            tuple(
                measure_metric(reader, each, pods, self._samples, self._live, now)
                for reader, each in readers
            ),
            least_busy,
            has_requests,
            uid=scaler.uid,
            generation=scaler.generation,
            time=now,
        )
        if self._failures:
            reading = with_failures(self._world, self._failures, scaler, reading)
        return self._forecasts.add_to(reading, scaler, target, pods)
