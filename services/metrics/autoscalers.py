"""Sends each HorizontalPodAutoscaler and target-tracking policy a reading, every second."""

import asyncio
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from tidelog.services.metrics.gauges import Gauge, Latest, by_dimension
from tidelog.services.metrics.series import LiveSeries, metric_of, parse, plain_name
from tidelog.services.metrics.tracks import Watch
from tidelog.services.metrics.watches import GRACE_SECONDS, Watches
from tidelog.shared.config import POLICY
from tidelog.shared.model.aims import Aim, Measure
from tidelog.shared.model.base import Instant, Uid
from tidelog.shared.model.inputs import ScalerReading
from tidelog.shared.model.pods import Pod
from tidelog.shared.model.scalers import Scaler
from tidelog.shared.model.selector import Requirement, Selector
from tidelog.shared.model.series import SeriesName
from tidelog.shared.model.text import duration
from tidelog.shared.model.workloads import Workload
from tidelog.shared.runtime.client import send_signal
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.samples import EC2_NAMESPACE, OWN_NAMESPACE, as_seen_from, scoped
from tidelog.shared.sleeping import bounds_of, services_of

READ_AT = 0.5 + GRACE_SECONDS
"""Where in the second. The agent and the router publish at its middle."""

_FRESH_SECONDS = 3
"""For Tidelog's own series, which come every second."""
HELD_SECONDS = 120
"""For any other. One that comes each minute can be late."""

_AGENTS = ("cpu", "memory")
_ROUTERS = ("requests_per_second", "concurrency", "error_rate", "latency")
SUMMED = {"Sum", "SampleCount"}


class Autoscalers:
    def __init__(self, runtime: Runtime, watches: Watches, live: LiveSeries) -> None:
        self._runtime = runtime
        self._world = runtime.world
        self._watches = watches
        self._live = live
        self._gauges: dict[tuple[Uid, int], list[Gauge]] = {}
        self._held: set[Watch] = set()
        self._used: set[Watch] = set()
        self._latest: dict[tuple[Watch, str, int, str], dict[str, list[Latest]]] = {}
        """What this round has looked up. Autoscalers share most of it."""
        self._is_loading = False
        """Whether the reading in hand lacks a track, which would look like missing data."""

    async def run(self) -> None:
        clock = self._runtime.backend.clock
        while True:
            if not self._scalers():
                self._release_unused()
                await self._runtime.replica.until(self._scalers)
            else:
                await asyncio.sleep(1 - (clock() - READ_AT) % 1 + 0.001)
                await self._watches.caught_up()
            for reading in self._read_all(self._runtime.now()):
                await send_signal(self._runtime.backend.bus, POLICY, reading)

    def _scalers(self) -> list[Scaler]:
        return [scaler for scaler in self._world.all(Scaler) if scaler.spec.aims]

    def _read_all(self, now: Instant) -> list[ScalerReading]:
        earlier, self._gauges, readings = self._gauges, {}, []
        for scaler in self._scalers():
            if target := self._world.find(Workload, scaler.namespace, scaler.spec.target):
                key = scaler.uid, scaler.generation
                self._gauges[key] = earlier.get(key) or [
                    Gauge(aim, built_in=is_own(aim)) for aim in scaler.spec.aims
                ]
                self._is_loading = False
                reading = self._read(scaler, target, self._gauges[key], now)
                if not self._is_loading:
                    readings.append(reading)
        self._release_unused()
        return readings

    def _release_unused(self) -> None:
        for watch in self._held - self._used:
            self._watches.release(watch)
        self._held, self._used = self._used, set()
        self._latest.clear()

    def _read(
        self, scaler: Scaler, target: Workload, gauges: list[Gauge], now: Instant
    ) -> ScalerReading:
        pods = [pod for pod in self._world.pods_of(target) if pod.active]
        may_sleep = bounds_of(scaler, target)[0] == 0
        return ScalerReading(
            tuple(self._measure(gauge, scaler.namespace, pods, now) for gauge in gauges),
            self._least_busy(pods, scaler.namespace, now),
            self._has_requests(target, now) if may_sleep else None,
            uid=scaler.uid,
            generation=scaler.generation,
            time=now,
        )

    def _measure(self, gauge: Gauge, namespace: str, pods: list[Pod], now: Instant) -> Measure:
        aim = gauge.aim
        watches = list(self._watches_of(aim, namespace))
        found = [self._look(watch, aim, now) for watch in watches]
        if aim.is_per_pod:
            own = {pod.name: [s for f in found for s in f.get(pod.name, ())] for pod in pods}
            measure = gauge.of_pods(pods, own, now)
            sampled = any(own.values())
        else:
            samples = [sample for filed in found for each in filed.values() for sample in each]
            measure = gauge.of_series(pods, samples)
            sampled = False
        if measure != Measure():
            return measure
        problem = "its pods are starting" if sampled else self._lack(aim, watches)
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
                yield Watch.exactly(where, aim.name, labels, aim.unit, width=1, span=span)
            else:
                yield Watch.matching(where, aim.name, Selector(labels, apart), width=1, span=span)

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

    def _look(
        self, watch: Watch, aim: Aim, now: Instant, by: str = "pod"
    ) -> dict[str, list[Latest]]:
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
