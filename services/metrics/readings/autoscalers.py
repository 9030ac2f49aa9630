"""Sends each HorizontalPodAutoscaler and target-tracking policy a reading, every second.

A reading is of the instant at which it was due, however late it is made: of the samples that had
arrived by then, and of the pods that were known to be up. So a replay makes the same one.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from tidelog.services.metrics.readings.autoscaler_values import Gauge, Latest, by_dimension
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
"""How long a pass waits for the history of what has only now come to be watched."""

_FRESH_SECONDS = 3
"""For Tidelog's own series, which come every second."""
HELD_SECONDS = 120
"""For any other. One that comes each minute can be late."""

_AGENTS = ("cpu", "memory")
_ROUTERS = ("requests_per_second", "concurrency", "error_rate", "latency")
SUMMED = {"Sum", "SampleCount"}

_Filed = dict[str, list[Latest]]


class Autoscalers:
    def __init__(self, runtime: Runtime, watches: Watches, live: LiveSeries) -> None:
        self._runtime = runtime
        self._world = runtime.world
        self._watches = watches
        self._live = live
        self._gauges: dict[tuple[Uid, int], list[Gauge]] = {}
        self._held: set[Watch] = set()
        self._used: set[Watch] = set()
        self._latest: dict[tuple[Watch, str, int, str], _Filed] = {}
        """What this round has looked up. Autoscalers share most of it."""
        self._is_loading = False
        """Whether the reading in hand lacks a track, which would look like missing data."""

    async def run(self) -> None:
        clock = self._runtime.backend.clock
        last = BEAT.latest(clock())
        while True:
            if not self._scalers():
                self._release_unused()
                await self._runtime.replica.until(self._scalers)
                last = BEAT.latest(clock())
            if BEAT.latest(clock()) == last:
                await asyncio.sleep(BEAT.after(clock()) - clock() + 0.001)
            due = BEAT.latest(clock())
            await self._watches.caught_up()
            # Passes that were missed are made up for, unless they are stale or the clock was set.
            for second in range(last + 1 if 0 <= due - last <= BEHIND_SECONDS else due, due + 1):
                await self._make_pass(second)
            last = due

    def _scalers(self) -> list[Scaler]:
        return [scaler for scaler in self._world.all(Scaler) if scaler.spec.aims]

    async def _make_pass(self, second: int) -> None:
        now, scalers = round(second + BEAT.delay, 3), self._scalers()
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

    async def _send(self, reading: ScalerReading) -> None:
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
            {watch: self._look(watch, aim, now) for watch in self._watches_of(aim, namespace)}
            for aim in aims
        ]
        least_busy = self._least_busy(pods, namespace, now)
        may_sleep = bounds_of(scaler, target)[0] == 0
        has_requests = self._has_requests(target, now) if may_sleep else None
        if self._is_loading:
            return None
        if (key := (scaler.uid, scaler.generation)) not in self._gauges:
            self._gauges[key] = [Gauge(aim, built_in=is_own(aim)) for aim in aims]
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
        self, gauge: Gauge, watched: dict[Watch, _Filed], pods: list[Pod], now: Instant
    ) -> Measure:
        aim, found = gauge.aim, watched.values()
        if aim.is_per_pod:
            own = {pod.name: [s for f in found for s in f.get(pod.name, ())] for pod in pods}
            measure = gauge.of_pods(pods, own, now)
            sampled = any(own.values())
        else:
            samples = [sample for filed in found for each in filed.values() for sample in each]
            measure = gauge.of_series(pods, samples, now)
            sampled = False
        if measure != Measure():
            return measure
        problem = "its pods are starting" if sampled else self._lack(aim, list(watched))
        return replace(measure, problem=problem)

    def _watches_of(self, aim: Aim, namespace: str) -> Iterator[Watch]:
        span = (_FRESH_SECONDS if is_own(aim) else HELD_SECONDS) + 2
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
        if aim.namespace or is_own(aim):
            return [aim.namespace or OWN_NAMESPACE]
        near = (
            series.split("\n", 2) for series in self._live.by_name.get(plain_name(aim.name), ())
        )
        # A scraped counter gets its other names only once they are watched.
        scraped = {OWN_NAMESPACE} if aim.is_per_pod else set()
        return sorted({where for where, name, _ in near if name == aim.name} | scraped)

    def _look(self, watch: Watch, aim: Aim, now: Instant, by: str = "pod") -> _Filed:
        """The latest of each series of a watch, by one of their dimensions."""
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

    def _own(
        self, name: str, by: str, namespace: str, now: Instant
    ) -> Callable[[str], float | None]:
        """One of Tidelog's own metrics, by the name of a pod or of a Service."""
        aim = Aim("Pods", name, "AverageValue", 0)
        [watch] = self._watches_of(aim, namespace)
        filed = self._look(watch, aim, now, by)

        def value(of: str) -> float | None:
            wanted = scoped({by: of}, namespace)
            return next((s.value for s in filed.get(of, ()) if s.dimensions == wanted), None)

        return value

    def _least_busy(self, pods: list[Pod], namespace: str, now: Instant) -> tuple[Uid, ...]:
        """By the requests that each is serving, then by its CPU."""
        metrics = [self._own(name, "pod", namespace, now) for name in ("concurrency", "cpu")]
        ranked = sorted(pods, key=lambda pod: [value(pod.name) or 0 for value in metrics])
        return tuple(pod.uid for pod in ranked)

    def _has_requests(self, target: Workload, now: Instant) -> bool | None:
        """Silence is not idleness: HAProxy serves on while the router service is down."""
        names = ("requests_per_second", "concurrency")
        metrics = [self._own(name, "service", target.namespace, now) for name in names]
        services = services_of(self._world, target)
        figures = [value(service.name) for service in services for value in metrics]
        return any(figures) or (None if None in figures else False)

    def _lack(self, aim: Aim, watches: list[Watch]) -> str:
        if is_own(aim) and aim.is_per_pod:
            silent = "no Service sends requests to its pods"
            return "its pods have no sample yet" if aim.name in _AGENTS else silent
        wanted = f"{aim.name}{{{aim.selector}}}" if str(aim.selector) else aim.name
        lack = f"{wanted} has no sample in the last {duration(HELD_SECONDS)}"
        near = self._live.by_name.get(plain_name(aim.name), [])
        if aim.is_per_pod:
            lack += " with a dimension pod that names one of its pods"
        elif any(
            metric_of(series) == metric_of(watch.series)
            and watch.wants(series)
            and aim.selector.matches(parse(series).dimensions)
            for series in near
            for watch in watches
        ):
            return lack  # The very series is there, and has only fallen silent.
        return f"{lack}; there is {parse(near[0])}" if near else lack


def is_own(aim: Aim) -> bool:
    """Whether it is one of the series that the agent and the router publish."""
    own_name = aim.name in _AGENTS + _ROUTERS
    return own_name and (aim.namespace == OWN_NAMESPACE or (aim.is_per_pod and not aim.namespace))
