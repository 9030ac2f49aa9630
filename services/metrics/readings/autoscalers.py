"""Sends each HorizontalPodAutoscaler and target-tracking policy a reading, every second.

A reading describes the instant at which it was due, however late it is made. It uses only the
samples that had arrived and the pods that were running by then, so a replay makes the same one.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from math import ceil, inf

from msgspec.structs import replace

from tidelog.services.metrics.readings.autoscaler_values import (
    START_UP_SECONDS,
    Gauge,
    Latest,
    by_dimension,
)
from tidelog.services.metrics.readings.watches import BEHIND_SECONDS, Watches
from tidelog.services.metrics.series import LiveSeries, metric_of, parse, plain_name
from tidelog.services.metrics.storage.windows import GRACE_SECONDS, Beat, Watch
from tidelog.shared.config import POLICY
from tidelog.shared.messages.samples import EC2_NAMESPACE, OWN_NAMESPACE, as_seen_from, scoped
from tidelog.shared.model.base import Instant, Uid
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.common.selector import Requirement, Selector
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log.inputs import ScalerReading
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.scaling.metric_targets import Aim, Measure
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.rules.scale_to_zero import bounds_of, services_of
from tidelog.shared.runtime.client import send_signal
from tidelog.shared.runtime.runtime import Runtime

BEAT = Beat(1, 0.5 + GRACE_SECONDS)
"""The agent and the router publish in the middle of each second."""

_LOADING_SECONDS = 0.3
"""How long a pass waits for the history of a newly watched series to load."""

_FRESH_SECONDS = 3
"""How long a sample of a built-in series stays valid. These come every second."""
HELD_SECONDS = 120
"""How long any other sample stays valid. One that comes each minute can be late."""

_AGENT_METRICS = ("cpu", "memory")
_ROUTER_METRICS = ("requests_per_second", "concurrency", "error_rate", "latency")
SUMMED = {"Sum", "SampleCount"}

_ByDimension = dict[str, list[Latest]]


class AutoscalerReadings:
    def __init__(
        self,
        runtime: Runtime,
        watches: Watches,
        live: LiveSeries,
        send: Callable[[ScalerReading], Awaitable[None]] | None = None,
        ranks_pods: Callable[[], bool] = lambda: True,
    ) -> None:
        """By default, readings go over the bus and rank the pods by how busy they are."""
        self._send = send or self._send_to_policy_service
        self._ranks_pods = ranks_pods
        self._runtime = runtime
        self._world = runtime.world
        self._watches = watches
        self._live = live
        self._gauges: dict[tuple[Uid, int], list[Gauge]] = {}
        self._held: set[Watch] = set()
        self._used: set[Watch] = set()
        self._latest: dict[tuple[Watch, str, int, str], _ByDimension] = {}
        """A cache for the current pass, as autoscalers often read the same series."""
        self._is_loading = False
        """Whether the current reading needs history that is still loading."""

    async def run(self) -> None:
        clock = self._runtime.backend.clock
        last = BEAT.latest(clock())
        while True:
            if not self.scalers_to_read():
                self._release_unused()
                await self._runtime.replica.until(self.scalers_to_read)
                last = BEAT.latest(clock())
            if BEAT.latest(clock()) == last:
                await asyncio.sleep(BEAT.after(clock()) - clock() + 0.001)
            due = BEAT.latest(clock())
            await self._watches.caught_up()
            # Catch up on missed passes, unless they are too old or the clock has jumped.
            for second in range(last + 1 if 0 <= due - last <= BEHIND_SECONDS else due, due + 1):
                await self.make_pass(second)
            last = due

    def scalers_to_read(self) -> list[Scaler]:
        return [scaler for scaler in self._world.all(Scaler) if scaler.spec.aims]

    def next_change(self, readings: list[ScalerReading]) -> Instant:
        """When the latest pass's readings could first change, given the same samples and world."""
        now = self._runtime.now()
        if not all(gauge.level.is_flat for gauges in self._gauges.values() for gauge in gauges):
            return now
        deadlines = (time for reading in readings for time in self._deadlines(reading))
        return min((time for time in deadlines if time > now), default=inf)

    def repeat_pass(self, times: int) -> None:
        """Update the noise filters as if the latest pass had been repeated that many times."""
        for gauges in self._gauges.values():
            for gauge in gauges:
                gauge.level.repeat(times)

    def _deadlines(self, reading: ScalerReading) -> Iterator[Instant]:
        scaler = self._world.get(Scaler, reading.uid)
        if scaler is None or scaler.generation != reading.generation:
            return
        if target := self._world.find(Workload, scaler.namespace, scaler.spec.target):
            pods = self._world.pods_of(target)
            scaled_at = target.changes[-1].finished if target.changes else None
            for aim, measure in zip(scaler.spec.aims, reading.measures, strict=True):
                yield from _sample_deadlines(aim, measure, pods, reading.time)
                if scaled_at is not None and not (aim.is_per_pod and _is_built_in(aim)):
                    yield ceil(scaled_at)  # From then on, a sample is newer than the scaling.

    async def make_pass(self, second: int) -> None:
        """Make and send one reading for each autoscaler."""
        now, scalers = round(second + BEAT.delay, 3), self.scalers_to_read()
        keys = [(scaler.uid, scaler.generation) for scaler in scalers]
        self._gauges = {key: self._gauges[key] for key in keys if key in self._gauges}
        if unread := await self._read_each(scalers, now):
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOADING_SECONDS):
                    for watch in self._used - self._held:
                        await self._watches.loaded(watch)
            self._latest.clear()
            await self._read_each(unread, now)
        self._release_unused()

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

    def _release_unused(self) -> None:
        for watch in self._held - self._used:
            self._watches.release(watch)
        self._held, self._used = self._used, set()
        self._latest.clear()

    def _read(self, scaler: Scaler, target: Workload, now: Instant) -> ScalerReading | None:
        self._is_loading = False
        aims, namespace = scaler.spec.aims, scaler.namespace
        pods = [pod for pod in self._world.pods_of(target) if pod.active]
        found = [
            {watch: self._latest_by(watch, aim, now) for watch in self._watches_of(aim, namespace)}
            for aim in aims
        ]
        least_busy = self._least_busy(pods, namespace, now) if self._ranks_pods() else ()
        can_scale_to_zero = bounds_of(scaler, target)[0] == 0
        has_requests = self._has_requests(target, now) if can_scale_to_zero else None
        if self._is_loading:
            return None
        if (key := (scaler.uid, scaler.generation)) not in self._gauges:
            self._gauges[key] = [Gauge(aim, built_in=_is_built_in(aim)) for aim in aims]
        gauges = zip(self._gauges[key], found, strict=True)
        return ScalerReading(
            tuple(self._measure(gauge, each, pods, now) for gauge, each in gauges),
            least_busy,
            has_requests,
            uid=scaler.uid,
            generation=scaler.generation,
            time=now,
        )

    def _measure(
        self, gauge: Gauge, watched: dict[Watch, _ByDimension], pods: list[Pod], now: Instant
    ) -> Measure:
        aim, found = gauge.aim, watched.values()
        if aim.is_per_pod:
            own = {pod.name: [s for f in found for s in f.get(pod.name, ())] for pod in pods}
            measure = gauge.of_pods(pods, own, now)
            sampled = any(own.values())
        else:
            samples = [sample for latest in found for each in latest.values() for sample in each]
            measure = gauge.of_series(pods, samples, now)
            sampled = False
        if measure != Measure():
            return measure
        problem = "its pods are starting" if sampled else self._no_data_reason(aim, list(watched))
        return replace(measure, problem=problem)

    def _watches_of(self, aim: Aim, namespace: str) -> Iterator[Watch]:
        span = (_FRESH_SECONDS if _is_built_in(aim) else HELD_SECONDS) + 2
        if aim.statistic in SUMMED:
            span += aim.period
        for where in self._namespaces_of(aim):
            labels = {} if aim.is_per_pod else aim.selector.match_labels
            apart: tuple[Requirement, ...] = ()
            if where in {OWN_NAMESPACE, EC2_NAMESPACE} and not aim.is_per_pod:
                labels = as_seen_from(namespace, SeriesName(where, aim.name, labels)).dimensions
                apart = () if "namespace" in labels else (Requirement("namespace", "DoesNotExist"),)
            if aim.namespace:
                watch = Watch.exactly(where, aim.name, labels, aim.unit, width=1, span=span)
            else:
                watch = Watch.matching(where, aim.name, Selector(labels, apart), width=1, span=span)
            yield watch._replace(beat=BEAT)

    def _namespaces_of(self, aim: Aim) -> list[str]:
        """An HPA names no metric namespace, so it reads whichever has the metric."""
        if aim.namespace or _is_built_in(aim):
            return [aim.namespace or OWN_NAMESPACE]
        near = (
            series.split("\n", 2) for series in self._live.by_name.get(plain_name(aim.name), ())
        )
        # A scraped counter gets its other names only once they are watched.
        scraped = {OWN_NAMESPACE} if aim.is_per_pod else set()
        return sorted({where for where, name, _ in near if name == aim.name} | scraped)

    def _latest_by(self, watch: Watch, aim: Aim, now: Instant, by: str = "pod") -> _ByDimension:
        """The latest sample of each watched series, grouped by one dimension."""
        if watch not in self._held and watch not in self._used:
            self._watches.hold(watch)
        self._used.add(watch)
        self._is_loading |= self._watches.track(watch) is None
        key = watch, aim.statistic, aim.period, by
        if key not in self._latest:
            self._latest[key] = by_dimension(self._newest(watch, aim, now), by)
        return self._latest[key]

    def _newest(self, watch: Watch, aim: Aim, now: Instant) -> Iterator[Latest]:
        if track := self._watches.track(watch):
            track.admit(now, self._runtime.backend.clock())
            second = int(now)
            if aim.statistic in SUMMED:
                each = track.each(second - aim.period, second)
                newest = [(dimensions, second, bucket) for dimensions, bucket in each]
            else:
                newest = track.newest(second - watch.span + 2, now)
            for dimensions, start, bucket in newest:
                if (value := bucket.statistic(aim.statistic)) is not None:
                    yield Latest(dimensions, start, value)

    def _built_in_metric(
        self, name: str, by: str, namespace: str, now: Instant
    ) -> Callable[[str], float | None]:
        """A function that gives the metric's value for a pod's or a Service's name."""
        aim = Aim("Pods", name, "AverageValue", 0)
        [watch] = self._watches_of(aim, namespace)
        latest = self._latest_by(watch, aim, now, by)

        def value(of: str) -> float | None:
            wanted = scoped({by: of}, namespace)
            return next((s.value for s in latest.get(of, ()) if s.dimensions == wanted), None)

        return value

    def _least_busy(self, pods: list[Pod], namespace: str, now: Instant) -> tuple[Uid, ...]:
        """The pods, least busy first: by requests in flight, then by CPU."""
        metrics = [
            self._built_in_metric(name, "pod", namespace, now) for name in ("concurrency", "cpu")
        ]
        ranked = sorted(pods, key=lambda pod: [value(pod.name) or 0 for value in metrics])
        return tuple(pod.uid for pod in ranked)

    def _has_requests(self, target: Workload, now: Instant) -> bool | None:
        """None if samples are missing, since HAProxy still serves while the router is down."""
        names = ("requests_per_second", "concurrency")
        metrics = [self._built_in_metric(name, "service", target.namespace, now) for name in names]
        services = services_of(self._world, target)
        figures = [value(service.name) for service in services for value in metrics]
        if any(figures):
            return True
        return None if None in figures else False

    def _no_data_reason(self, aim: Aim, watches: list[Watch]) -> str:
        if _is_built_in(aim) and aim.is_per_pod:
            silent = "no Service sends requests to its pods"
            return "its pods have no sample yet" if aim.name in _AGENT_METRICS else silent
        wanted = f"{aim.name}{{{aim.selector}}}" if str(aim.selector) else aim.name
        reason = f"{wanted} has no sample in the last {duration(HELD_SECONDS)}"
        near = self._live.by_name.get(plain_name(aim.name), [])
        if aim.is_per_pod:
            reason += " with a dimension pod that names one of its pods"
        elif any(
            metric_of(series) == metric_of(watch.series)
            and watch.wants(series)
            and aim.selector.matches(parse(series).dimensions)
            for series in near
            for watch in watches
        ):
            return reason  # The series exists, but has no recent sample.
        return f"{reason}; there is {parse(near[0])}" if near else reason


def _sample_deadlines(
    aim: Aim, measure: Measure, pods: list[Pod], now: Instant
) -> Iterator[Instant]:
    """When samples start or stop counting towards a measure."""
    if aim.statistic in SUMMED:
        yield now + 1
    if measure.sampled is not None:
        is_overdue = _is_built_in(aim) and measure.sampled < int(now)
        yield now + 1 if is_overdue else measure.sampled + HELD_SECONDS + 1
    if aim.is_cpu:
        for pod in pods:
            if (ready := pod.status.ready_since) is not None and pod.uid not in measure.pods:
                yield ceil(ready + 0.5)
                yield ceil(ready + START_UP_SECONDS)


def _is_built_in(aim: Aim) -> bool:
    """Whether it is one of the series that the agent and the router publish."""
    own_name = aim.name in _AGENT_METRICS + _ROUTER_METRICS
    return own_name and (aim.namespace == OWN_NAMESPACE or (aim.is_per_pod and not aim.namespace))
