"""One ForecastScaling policy's forecast, from second to second. Pure."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from tidelog.services.metrics.forecasting.level import Level
from tidelog.services.metrics.forecasting.load import LoadMeter
from tidelog.services.metrics.forecasting.model import Model
from tidelog.services.metrics.forecasting.start_delay import StartDelay
from tidelog.services.metrics.storage.buckets import MINUTE
from tidelog.shared.model.base import Instant, Number, Seconds
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log.inputs import ScalerReading
from tidelog.shared.model.scaling.forecast import Forecast, ForecastConfiguration, whole_pods

_MIN_MEASURED_SECONDS = 15
"""A minute in which fewer seconds were measured is a gap."""
_UNITS_PER_POD = 10_000
_MAX_BUFFERED_MINUTES = 1440


@dataclass
class _Tally:
    minute: int
    seconds: int = 0
    short_seconds: int = 0
    units: int = 0
    """The sum of the loads. Whole numbers add up the same with or without skipped passes."""


class FinishedMinute(NamedTuple):
    """In pods, except `short`, which is a share of the minute."""

    minute: int
    load: float
    expected: float | None
    with_margin: float | None
    short: float


class Forecaster:
    def __init__(self, configuration: ForecastConfiguration) -> None:
        self.configuration = configuration
        self._model = Model(configuration.time_zone)
        self._meter = LoadMeter(configuration.metric_target)
        self._level = Level()
        self._starts = StartDelay()
        self._tally = _Tally(0)
        self._ready = 0
        self._may_sleep = False
        self._has_requests: bool | None = None
        self._since_start: deque[FinishedMinute] | None = deque(maxlen=_MAX_BUFFERED_MINUTES)
        """Kept for the model that is being restored from history. None once that has come."""

    @property
    def start_delay(self) -> Seconds:
        given = self.configuration.start_delay
        return self._starts.seconds if given is None else given

    def restore(self, model: Model) -> None:
        """Take over a model that has learned from the time before this forecaster's start."""
        for finished in self._since_start or ():
            model.learn(finished.minute, finished.load, self.start_delay)
        self._model, self._since_start = model, None

    def finish_minute(self, now: Instant) -> FinishedMinute | None:
        """Learn from the last minute if it is over. Call this before `read`."""
        tally = self._tally
        if tally.minute == now // MINUTE:
            return None
        self._tally = _Tally(int(now // MINUTE))
        if tally.seconds < _MIN_MEASURED_SECONDS:
            return None
        load, (factor, _) = round(tally.units / tally.seconds / _UNITS_PER_POD, 4), self._factor()
        due = self._model.learn(tally.minute, load, self.start_delay)
        finished = FinishedMinute(
            tally.minute,
            load,
            due.expected if due else None,
            due.expected + factor * due.error if due else None,
            tally.short_seconds / tally.seconds,
        )
        if self._since_start is not None:
            self._since_start.append(finished)
        return finished

    def read(self, reading: ScalerReading, pods: list[Pod], *, may_sleep: bool) -> Forecast | None:
        """None while the load is not known."""
        ready = [pod for pod in pods if pod.ready]
        self._starts.watch(ready)
        self._ready, self._may_sleep = len(ready), may_sleep
        self._has_requests = reading.has_requests
        self._meter.measure(reading.values[0], pods, reading.time, has_requests=self._has_requests)
        if (load := self._meter.load) is None:
            self._level = Level()
            return None
        self._level.add(load)
        self._count(load, 1)
        return self._forecast(self._level.value)

    def repeat(self, seconds: int) -> None:
        """As if the latest second had come that many times more."""
        if (load := self._meter.load) is not None:
            self._level.repeat(load, seconds)
            self._count(load, seconds)

    def next_change(self, forecast: Forecast | None, size: int, now: Instant) -> Instant:
        """When the same samples and pods could first lead to another recommendation."""
        level, is_moving = self._level, self._meter.has_lost_pods or self._since_start is not None
        if forecast and level.unconfirmed is not None:
            is_moving |= _effect(self._forecast(level.unconfirmed), size) != _effect(forecast, size)
        elif forecast:
            is_moving |= not level.is_flat
        return now + 1 if is_moving else (now // MINUTE + 1) * MINUTE

    def _count(self, load: float, seconds: int) -> None:
        self._tally.seconds += seconds
        self._tally.units += seconds * round(load * _UNITS_PER_POD)
        self._tally.short_seconds += seconds * (self._ready < whole_pods(self._level.value))

    def _factor(self) -> tuple[float, bool]:
        return self._model.margins.factor(self.configuration.objective)

    def _forecast(self, load: float) -> Forecast:
        model, (factor, is_enough) = self._model, self._factor()
        prediction = model.predict(self._tally.minute, load, self.start_delay)
        forecast = Forecast(
            Number(load),
            Number(round(prediction.expected, 4)),
            Number(round(prediction.error, 4)),
            Number(round(factor * prediction.error, 4)),
            self.start_delay,
            model.minutes,
            model.cause_of(prediction),
            out_of_reach=not is_enough,
            throttled=self._meter.is_throttled,
            restoring=self._since_start is not None,
        )
        if self._may_sleep and not forecast.expects_load:
            # Even an idle pod uses some CPU, so its requests tell whether it has work.
            is_per_pod = self.configuration.metric_target.is_per_pod
            if not load or (is_per_pod and self._has_requests is False):
                return replace(forecast, idle=True)
        return forecast


def _effect(forecast: Forecast, size: int) -> tuple[int, bool]:
    return forecast.recommend(size), forecast.expects_load
