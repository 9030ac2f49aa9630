"""Adds a forecast to each ForecastScaling policy's readings.

A model is kept only in memory. The load that it learns from is recorded once a minute, so a new
forecaster, as after a restart, learns the same from history while it already gives readings.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from math import inf

from msgspec.structs import replace

from tidelog.services.metrics.forecasting.forecaster import FinishedMinute, Forecaster
from tidelog.services.metrics.forecasting.model import Model
from tidelog.services.metrics.series import Series
from tidelog.services.metrics.storage.buckets import MINUTE, Buckets
from tidelog.services.metrics.storage.history import History
from tidelog.services.metrics.storage.store import ROLLUPS_KEPT_SECONDS
from tidelog.services.metrics.storage.windows import Watch, Window
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.messages.forecast_series import ForecastSeries
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.base import Instant, Uid
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log.inputs import ScalerReading
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.scale_to_zero import bounds_of
from tidelog.shared.runtime.tasks import run_together
from tidelog.shared.runtime.writer import RETRY_SECONDS

Record = Callable[[list[Sample]], Awaitable[None]]


class Forecasts:
    def __init__(self, world: World, history: History, record: Record | None = None) -> None:
        """A simulation records nothing."""
        self._world = world
        self._history = history
        self._record = record
        self._forecasters: dict[Uid, tuple[Scaler, Forecaster]] = {}
        self._to_restore: asyncio.Queue[tuple[Scaler, Forecaster, Instant]] = asyncio.Queue()
        self._to_record: asyncio.Queue[Sample] = asyncio.Queue()

    async def run(self) -> None:
        await run_together(self._restore_new(), self._record_minutes())

    def add_to(
        self, reading: ScalerReading, scaler: Scaler, target: Workload, pods: list[Pod]
    ) -> ScalerReading:
        if not scaler.spec.forecast:
            return reading
        forecaster = self._forecaster_of(scaler, reading.time)
        if (finished := forecaster.finish_minute(reading.time)) and self._record:
            for sample in _samples(scaler, finished):
                self._to_record.put_nowait(sample)
        may_sleep = bounds_of(scaler, target)[0] == 0
        return replace(reading, forecast=forecaster.read(reading, pods, may_sleep=may_sleep))

    def keep_only(self, scalers: list[Scaler]) -> None:
        if self._forecasters:
            uids = {scaler.uid for scaler in scalers if scaler.spec.forecast}
            self._forecasters = {
                uid: each for uid, each in self._forecasters.items() if uid in uids
            }

    def next_change(self, reading: ScalerReading) -> Instant:
        """When the same samples and world could first lead to another recommendation."""
        if reading.uid not in self._forecasters:
            return inf
        scaler, forecaster = self._forecasters[reading.uid]
        target = self._world.find(Workload, scaler.namespace, scaler.spec.target)
        size = target.requested_size.desired if target else 0
        return forecaster.next_change(reading.forecast, size, reading.time)

    def repeat_pass(self, times: int) -> None:
        for _, forecaster in self._forecasters.values():
            forecaster.repeat(times)

    def _forecaster_of(self, scaler: Scaler, now: Instant) -> Forecaster:
        """A model outlives an edit that leaves its load the same, such as one of the bounds."""
        assert scaler.spec.forecast
        before, forecaster = self._forecasters.get(scaler.uid, (scaler, None))
        if forecaster is None or (before is not scaler and _load_of(before) != _load_of(scaler)):
            forecaster = Forecaster(scaler.spec.forecast)
            self._to_restore.put_nowait((scaler, forecaster, now))
        forecaster.configuration = scaler.spec.forecast
        self._forecasters[scaler.uid] = scaler, forecaster
        return forecaster

    async def _restore_new(self) -> None:
        while True:
            new = [await self._to_restore.get()]
            new += (self._to_restore.get_nowait() for _ in range(self._to_restore.qsize()))
            loaders = [_HistoryLoader(*each) for each in new]
            try:
                await self._history.read([*loaders])
            except Unavailable:
                for each in new:
                    self._to_restore.put_nowait(each)
                await asyncio.sleep(RETRY_SECONDS)
            else:
                while loaders:
                    loaders.pop().restore()

    async def _record_minutes(self) -> None:
        while self._record:
            samples = [await self._to_record.get()]
            samples += (self._to_record.get_nowait() for _ in range(self._to_record.qsize()))
            await self._record(samples)
        await asyncio.Event().wait()


class _HistoryLoader(Window):
    """A window that keeps no buckets: it teaches a model each minute as history is read."""

    def __init__(self, scaler: Scaler, forecaster: Forecaster, started: Instant) -> None:
        load = ForecastSeries.of(scaler).load
        watch = Watch.exactly(
            load.namespace, load.name, load.dimensions, width=MINUTE, span=ROLLUPS_KEPT_SECONDS
        )
        super().__init__(watch, started)
        self._forecaster = forecaster
        self._started = started
        self._capacity = forecaster.configuration.metric_target.target
        self._model = Model(forecaster.configuration.time_zone)

    def take_minutes(self, _series: Series, minutes: Buckets, /) -> None:
        for start, bucket in sorted(minutes.items()):
            if self.since <= start <= self._started and bucket.count:
                load = round(max(0.0, bucket.total) / bucket.count / self._capacity, 4)
                self._model.learn(start // MINUTE, load, self._forecaster.start_delay)

    def restore(self) -> None:
        self._forecaster.restore(self._model)


def _load_of(scaler: Scaler) -> object:
    assert scaler.spec.forecast
    return scaler.spec.target, scaler.spec.metric_targets, scaler.spec.forecast.time_zone


def _samples(scaler: Scaler, finished: FinishedMinute) -> Iterator[Sample]:
    series, [metric] = ForecastSeries.of(scaler), scaler.spec.metric_targets
    values: list[tuple[SeriesName, float | None]] = [
        (series.load, finished.load * metric.target),
        (series.expected, finished.expected),
        (series.with_margin, finished.with_margin),
        (series.short, finished.short),
    ]
    for name, value in values:
        if value is not None:
            time = finished.minute * MINUTE
            yield Sample(name.name, value, name.namespace, name.dimensions, time=time)
