"""Sends each HorizontalPodAutoscaler and target-tracking policy a reading, every second.

A reading describes the instant at which it was due, however late it is made. It uses only the
samples that had arrived and the pods that were running by then, so a replay makes the same one.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from math import ceil, inf

from msgspec.structs import replace

from tidelog.services.metrics.readings.autoscaler_values import (
    START_UP_SECONDS,
    Latest,
    MetricReader,
    by_dimension,
    pick,
)
from tidelog.services.metrics.readings.watches import BEHIND_SECONDS, Watches
from tidelog.services.metrics.series import LiveSeries, metric_of, parse, plain_name
from tidelog.services.metrics.sources.scraping import stale_after
from tidelog.services.metrics.storage.gaps import are_negligible, is_jitter
from tidelog.services.metrics.storage.windows import GRACE_SECONDS, Cadence, Watch
from tidelog.shared.config import POLICY
from tidelog.shared.messages.samples import (
    EC2_NAMESPACE,
    OWN_NAMESPACE,
    series_in_namespace,
    with_namespace,
)
from tidelog.shared.model.base import Instant, Uid
from tidelog.shared.model.common.formatting import duration, timestamp
from tidelog.shared.model.common.gaps import Gap
from tidelog.shared.model.common.selector import Requirement, Selector
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log.inputs import ScalerReading
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.scaling.metric_targets import MetricTarget, MetricValue
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.rules.scale_to_zero import bounds_of, services_of
from tidelog.shared.runtime.client import send_signal
from tidelog.shared.runtime.runtime import Runtime

CADENCE = Cadence(1, 0.5 + GRACE_SECONDS)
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
        self._readers: dict[tuple[Uid, int], list[MetricReader]] = {}
        self._held: set[Watch] = set()
        self._used: set[Watch] = set()
        self._latest: dict[tuple[Watch, str, int, str], _ByDimension] = {}
        """A cache for the current pass, as autoscalers often read the same series."""
        self._is_loading = False
        """Whether the current reading needs history that is still loading."""
        self._behind_since: int | None = None
        """Set while the published samples cannot be read in time."""

    async def run(self) -> None:
        clock = self._runtime.backend.clock
        last = CADENCE.latest(clock())
        while True:
            if not self.scalers_to_read():
                self._release_unused()
                self._watches.forget(self)
                self._live.wanted_names = set()
                await self._runtime.replica.until(self.scalers_to_read)
                last = CADENCE.latest(clock())
            if CADENCE.latest(clock()) == last:
                await asyncio.sleep(CADENCE.after(clock()) - clock() + 0.001)
            due = CADENCE.latest(clock())
            needs_published = not self._watches.are_own(self._held)
            if await self._watches.catches_up(self, needs_published=needs_published):
                self._behind_since = None
            else:
                self._behind_since = self._behind_since or due
            # Catch up on missed passes, unless they are too old or the clock has jumped.
            for second in range(last + 1 if 0 <= due - last <= BEHIND_SECONDS else due, due + 1):
                await self.make_pass(second)
            last = due

    def scalers_to_read(self) -> list[Scaler]:
        return [scaler for scaler in self._world.all(Scaler) if scaler.spec.metric_targets]

    def next_change(self, readings: list[ScalerReading]) -> Instant:
        """When the latest pass's readings could first change, given the same samples and world."""
        now = self._runtime.now()
        if not all(
            reader.noise_filter.is_flat for readers in self._readers.values() for reader in readers
        ):
            return now
        deadlines = (time for reading in readings for time in self._deadlines(reading))
        return min((time for time in deadlines if time > now), default=inf)

    def repeat_pass(self, times: int) -> None:
        """Update the noise filters as if the latest pass had been repeated that many times."""
        for readers in self._readers.values():
            for reader in readers:
                reader.noise_filter.repeat(times)

    def _deadlines(self, reading: ScalerReading) -> Iterator[Instant]:
        scaler = self._world.get(Scaler, reading.uid)
        if scaler is None or scaler.generation != reading.generation:
            return
        if target := self._world.find(Workload, scaler.namespace, scaler.spec.target):
            pods = self._world.pods_of(target)
            scaled_at = target.changes[-1].finished if target.changes else None
            for metric, measure in zip(scaler.spec.metric_targets, reading.values, strict=True):
                yield from _sample_deadlines(metric, measure, pods, reading.time)
                if scaled_at is not None and not (metric.is_per_pod and _is_built_in(metric)):
                    yield ceil(scaled_at)  # From then on, a sample is newer than the scaling.

    async def make_pass(self, second: int) -> None:
        """Make and send one reading for each autoscaler."""
        now, scalers = round(second + CADENCE.delay, 3), self.scalers_to_read()
        keys = [(scaler.uid, scaler.generation) for scaler in scalers]
        self._readers = {key: self._readers[key] for key in keys if key in self._readers}
        self._live.wanted_names = {
            metric.name
            for scaler in scalers
            for metric in scaler.spec.metric_targets
            if not metric.namespace
        }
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
        metric_targets, namespace = scaler.spec.metric_targets, scaler.namespace
        pods = [pod for pod in self._world.pods_of(target) if pod.active]
        found = [
            {
                watch: self._latest_by(watch, metric, now)
                for watch in self._watches_of(metric, namespace)
            }
            for metric in metric_targets
        ]
        least_busy = self._least_busy(pods, namespace, now) if self._ranks_pods() else ()
        can_scale_to_zero = bounds_of(scaler, target)[0] == 0
        has_requests = self._has_requests(target, now) if can_scale_to_zero else None
        if self._is_loading:
            return None
        if (key := (scaler.uid, scaler.generation)) not in self._readers:
            self._readers[key] = [
                MetricReader(metric, built_in=_is_built_in(metric)) for metric in metric_targets
            ]
        readers = zip(self._readers[key], found, strict=True)
        return ScalerReading(
            tuple(self._measure(reader, each, pods, now) for reader, each in readers),
            least_busy,
            has_requests,
            uid=scaler.uid,
            generation=scaler.generation,
            time=now,
        )

    def _measure(
        self,
        reader: MetricReader,
        watched: dict[Watch, _ByDimension],
        pods: list[Pod],
        now: Instant,
    ) -> MetricValue:
        metric, found = reader.metric, watched.values()
        is_summed = metric.statistic in SUMMED
        span = _FRESH_SECONDS if _is_built_in(metric) else HELD_SECONDS
        since = int(now) - (metric.period if is_summed else span)
        gap = self._gap(watched, since, now, metric.period if is_summed else None)

        def is_lost(sample: Latest) -> bool:
            """A value holds until the next one, so not across a gap that may have swallowed it."""
            return gap is not None and (is_summed or sample.second < gap.until)

        problem = ""
        if metric.is_per_pod:
            own = {pod.name: [s for f in found for s in f.get(pod.name, ())] for pod in pods}
            usable = {
                pod.name: [
                    s for s in own[pod.name] if not (is_lost(s) or _is_stale(s, pod, metric, now))
                ]
                for pod in pods
            }
            measure = reader.of_pods(pods, usable, now)
            samples = [sample for each in own.values() for sample in each]
            if any(usable.values()):
                problem = "its pods are starting"
            elif samples and not any(map(is_lost, samples)):
                newest = timestamp(max(sample.second for sample in samples))
                problem = f"its value is stale: no scrape has given it since {newest}"
        else:
            samples = [sample for latest in found for each in latest.values() for sample in each]
            samples = [sample for sample in samples if metric.selector.matches(sample.dimensions)]
            is_whole = not any(map(is_lost, pick(samples, metric.selector.match_labels)))
            measure = reader.of_series(pods, samples if is_whole else [], now)
        if measure != MetricValue():
            return measure
        problem = problem or (str(gap) if gap else self._no_data_reason(metric, list(watched)))
        return replace(measure, problem=problem)

    def _gap(
        self, watches: Iterable[Watch], since: Instant, now: Instant, period: int | None = None
    ) -> Gap | None:
        """The latest gap in what these watches have received since then.

        A sum over a period follows the rule for alarms. A single value tolerates only jitter.
        """
        gaps = []
        for watch in watches:
            if self._behind_since is not None and not self._watches.are_own([watch]):
                gaps.append(Gap(min(self._behind_since, int(now)), ceil(now), "behind"))
            if window := self._watches.window(watch):
                gaps += window.gaps(since, now)
        if period is None:
            gaps = [gap for gap in gaps if not is_jitter(gap)]
        elif are_negligible(gaps, int(since), period):
            return None
        return max(gaps, key=lambda gap: gap.until, default=None)

    def _watches_of(self, metric: MetricTarget, namespace: str) -> Iterator[Watch]:
        span = (_FRESH_SECONDS if _is_built_in(metric) else HELD_SECONDS) + 2
        if metric.statistic in SUMMED:
            span += metric.period
        for where in self._namespaces_of(metric):
            labels = {} if metric.is_per_pod else metric.selector.match_labels
            apart: tuple[Requirement, ...] = ()
            if where in {OWN_NAMESPACE, EC2_NAMESPACE} and not metric.is_per_pod:
                labels = series_in_namespace(
                    namespace, SeriesName(where, metric.name, labels)
                ).dimensions
                apart = () if "namespace" in labels else (Requirement("namespace", "DoesNotExist"),)
            if metric.namespace:
                watch = Watch.exactly(where, metric.name, labels, metric.unit, width=1, span=span)
            else:
                watch = Watch.matching(
                    where, metric.name, Selector(labels, apart), width=1, span=span
                )
            yield watch._replace(cadence=CADENCE)

    def _namespaces_of(self, metric: MetricTarget) -> list[str]:
        """An HPA names no metric namespace, so it reads whichever has the metric."""
        if metric.namespace or _is_built_in(metric):
            return [metric.namespace or OWN_NAMESPACE]
        near = (
            series.split("\n", 2) for series in self._live.by_name.get(plain_name(metric.name), ())
        )
        # A scraped counter gets its other names only once they are watched.
        scraped = {OWN_NAMESPACE} if metric.is_per_pod else set()
        return sorted({where for where, name, _ in near if name == metric.name} | scraped)

    def _latest_by(
        self, watch: Watch, metric: MetricTarget, now: Instant, by: str = "pod"
    ) -> _ByDimension:
        """The latest sample of each watched series, grouped by one dimension."""
        if watch not in self._held and watch not in self._used:
            self._watches.hold(watch)
        self._used.add(watch)
        self._is_loading |= self._watches.window(watch) is None
        key = watch, metric.statistic, metric.period, by
        if key not in self._latest:
            self._latest[key] = by_dimension(self._newest(watch, metric, now), by)
        return self._latest[key]

    def _newest(self, watch: Watch, metric: MetricTarget, now: Instant) -> Iterator[Latest]:
        if window := self._watches.window(watch):
            window.admit(now, self._runtime.backend.clock())
            second = int(now)
            if metric.statistic in SUMMED:
                each = window.each(second - metric.period, second)
                newest = [(dimensions, second, bucket) for dimensions, bucket in each]
            else:
                newest = window.newest(second - watch.span + 2, now)
            for dimensions, start, bucket in newest:
                if (value := bucket.statistic(metric.statistic)) is not None:
                    yield Latest(dimensions, start, value)

    def _built_in_metric(
        self, name: str, by: str, namespace: str, now: Instant
    ) -> Callable[[str], float | None]:
        """A function that gives the metric's value for a pod's or a Service's name."""
        metric = MetricTarget("Pods", name, "AverageValue", 0)
        [watch] = self._watches_of(metric, namespace)
        latest = self._latest_by(watch, metric, now, by)

        def value(of: str) -> float | None:
            wanted = with_namespace({by: of}, namespace)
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
        watches = [
            watch
            for name in names
            for watch in self._watches_of(
                MetricTarget("Pods", name, "AverageValue", 0), target.namespace
            )
        ]
        was_lost = services and self._gap(watches, now - _FRESH_SECONDS, now)
        return None if was_lost or None in figures else False

    def _no_data_reason(self, metric: MetricTarget, watches: list[Watch]) -> str:
        if _is_built_in(metric) and metric.is_per_pod:
            silent = "no Service sends requests to its pods"
            return "its pods have no sample yet" if metric.name in _AGENT_METRICS else silent
        wanted = f"{metric.name}{{{metric.selector}}}" if str(metric.selector) else metric.name
        reason = f"{wanted} has no sample in the last {duration(HELD_SECONDS)}"
        near = self._live.by_name.get(plain_name(metric.name), [])
        if metric.is_per_pod:
            reason += " with a dimension pod that names one of its pods"
        elif any(
            metric_of(series) == metric_of(watch.series)
            and watch.wants(series)
            and metric.selector.matches(parse(series).dimensions)
            for series in near
            for watch in watches
        ):
            return reason  # The series exists, but has no recent sample.
        return f"{reason}; there is {parse(near[0])}" if near else reason


def _is_stale(sample: Latest, pod: Pod, metric: MetricTarget, now: Instant) -> bool:
    """Whether a scraped pod has missed so many scrapes that its last value says nothing."""
    return pod.scraped and not _is_built_in(metric) and sample.second + stale_after(pod) < int(now)


def _sample_deadlines(
    metric: MetricTarget, measure: MetricValue, pods: list[Pod], now: Instant
) -> Iterator[Instant]:
    """When samples start or stop counting towards a measure."""
    if metric.statistic in SUMMED:
        yield now + 1
    if measure.sampled is not None:
        is_overdue = _is_built_in(metric) and measure.sampled < int(now)
        yield now + 1 if is_overdue else measure.sampled + HELD_SECONDS + 1
        if metric.is_per_pod:
            yield from (measure.sampled + stale_after(pod) + 1 for pod in pods if pod.scraped)
    if metric.is_cpu:
        for pod in pods:
            if (ready := pod.status.ready_since) is not None and pod.uid not in measure.pods:
                yield ceil(ready + 0.5)
                yield ceil(ready + START_UP_SECONDS)


def _is_built_in(metric: MetricTarget) -> bool:
    """Whether it is one of the series that the agent and the router publish."""
    own_name = metric.name in _AGENT_METRICS + _ROUTER_METRICS
    return own_name and (
        metric.namespace == OWN_NAMESPACE or (metric.is_per_pod and not metric.namespace)
    )
