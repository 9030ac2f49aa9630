"""The series that autoscalers watch, and the latest sample of each."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from math import ceil

from msgspec.structs import replace

from tidelog.services.metrics.readings.autoscaler_values import (
    Latest,
    by_dimension,
)
from tidelog.services.metrics.readings.watches import Watches
from tidelog.services.metrics.series import LiveSeries, plain_name
from tidelog.services.metrics.storage.gaps import are_negligible, is_jitter
from tidelog.services.metrics.storage.windows import GRACE_SECONDS, Cadence, Watch
from tidelog.shared.messages.samples import (
    EC2_NAMESPACE,
    OWN_NAMESPACE,
    series_in_namespace,
    with_namespace,
)
from tidelog.shared.model.base import Instant, Uid
from tidelog.shared.model.common.gaps import Gap
from tidelog.shared.model.common.selector import Requirement, Selector
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.scaling.metric_targets import MetricTarget
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.service_selection import services_of

CADENCE = Cadence(1, 0.5 + GRACE_SECONDS)
"""The agent and the router publish in the middle of each second."""

FRESH_SECONDS = 3
"""How long a sample of a built-in series stays valid. These come every second."""
HELD_SECONDS = 120
"""How long any other sample stays valid. One that comes each minute can be late."""

AGENT_METRICS = ("cpu", "memory")
_ROUTER_METRICS = ("requests_per_second", "concurrency", "error_rate", "latency")
SUMMED = {"Sum", "SampleCount"}

ByDimension = dict[str, list[Latest]]


_LOADING_SECONDS = 0.3
"""How long a pass waits for the history of a newly watched series to load."""


_ANY_AVERAGE = MetricTarget("Pods", "", "AverageValue", 0)


class LatestSamples:
    """A series is watched from the first pass that reads it, until a pass no longer does."""

    def __init__(self, watches: Watches, live: LiveSeries, clock: Callable[[], Instant]) -> None:
        self._watches = watches
        self._live = live
        self._clock = clock
        self._held: set[Watch] = set()
        self._used: set[Watch] = set()
        self._latest: dict[tuple[Watch, str, int, str], ByDimension] = {}
        """A cache for the current pass, as autoscalers often read the same series."""
        self.is_loading = False
        """Whether the current reading needs history that is still loading."""
        self.behind_since: int | None = None
        """Set while the published samples cannot be read in time."""

    @property
    def needs_published(self) -> bool:
        """Whether any watched series is not one of Tidelog's own."""
        return not self._watches.are_own(self._held)

    async def load_new(self) -> None:
        """Wait briefly for the history of the series that this pass has begun to watch."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOADING_SECONDS):
                for watch in self._used - self._held:
                    await self._watches.loaded(watch)
        self._latest.clear()

    def release_unused(self) -> None:
        for watch in self._held - self._used:
            self._watches.release(watch)
        self._held, self._used = self._used, set()
        self._latest.clear()

    def gap(
        self, watches: Iterable[Watch], since: Instant, now: Instant, period: int | None = None
    ) -> Gap | None:
        """The latest gap in what these watches have received since then.

        A sum over a period follows the rule for alarms. A single value tolerates only jitter.
        """
        gaps = []
        for watch in watches:
            if self.behind_since is not None and not self._watches.are_own([watch]):
                gaps.append(Gap(min(self.behind_since, int(now)), ceil(now), "behind"))
            if window := self._watches.window(watch):
                gaps += window.gaps(since, now)
        if period is None:
            gaps = [gap for gap in gaps if not is_jitter(gap)]
        elif are_negligible(gaps, int(since), period):
            return None
        return max(gaps, key=lambda gap: gap.until, default=None)

    def watches_of(self, metric: MetricTarget, namespace: str) -> list[Watch]:
        if is_built_in(metric) and not metric.namespace and metric.statistic not in SUMMED:
            return [_built_in_watch(metric.name)]
        return [_watch(metric, where, namespace) for where in self._namespaces_of(metric)]

    def _namespaces_of(self, metric: MetricTarget) -> list[str]:
        """An HPA names no metric namespace, so it reads whichever has the metric."""
        if metric.namespace or is_built_in(metric):
            return [metric.namespace or OWN_NAMESPACE]
        near = (
            series.split("\n", 2) for series in self._live.by_name.get(plain_name(metric.name), ())
        )
        # A scraped counter gets its other names only once they are watched.
        scraped = {OWN_NAMESPACE} if metric.is_per_pod else set()
        return sorted({where for where, name, _ in near if name == metric.name} | scraped)

    def latest_by(
        self, watch: Watch, metric: MetricTarget, now: Instant, by: str = "pod"
    ) -> ByDimension:
        """The latest sample of each watched series, grouped by one dimension."""
        if watch not in self._held and watch not in self._used:
            self._watches.hold(watch)
        self._used.add(watch)
        self.is_loading |= self._watches.window(watch) is None
        key = watch, metric.statistic, metric.period, by
        if key not in self._latest:
            self._latest[key] = by_dimension(self._newest(watch, metric, now), by)
        return self._latest[key]

    def _newest(self, watch: Watch, metric: MetricTarget, now: Instant) -> Iterator[Latest]:
        if window := self._watches.window(watch):
            window.admit(now, self._clock())
            second = int(now)
            if metric.statistic in SUMMED:
                each = window.each(second - metric.period, second)
                newest = [(dimensions, second, bucket) for dimensions, bucket in each]
            else:
                newest = window.newest(second - watch.span + 2, now)
            for dimensions, start, bucket in newest:
                if (value := bucket.statistic(metric.statistic)) is not None:
                    yield Latest(dimensions, start, value)

    def built_in_metric(
        self, name: str, by: str, namespace: str, now: Instant
    ) -> Callable[[str], float | None]:
        """A function that gives the metric's value for a pod's or a Service's name."""
        latest = self.latest_by(_built_in_watch(name), _ANY_AVERAGE, now, by)

        def value(of: str) -> float | None:
            for sample in latest.get(of, ()):
                if sample.dimensions == with_namespace({by: of}, namespace):
                    return sample.value
            return None

        return value

    def least_busy(self, pods: list[Pod], namespace: str, now: Instant) -> tuple[Uid, ...]:
        """The pods, least busy first: by requests in flight, then by CPU."""
        requests = self.built_in_metric("concurrency", "pod", namespace, now)
        cpu = self.built_in_metric("cpu", "pod", namespace, now)
        ranked = sorted(pods, key=lambda pod: (requests(pod.name) or 0, cpu(pod.name) or 0))
        return tuple([pod.uid for pod in ranked])

    def has_requests(self, world: World, target: Workload, now: Instant) -> bool | None:
        """None if samples are missing, since HAProxy still serves while the router is down."""
        names = ("requests_per_second", "concurrency")
        metrics = [self.built_in_metric(name, "service", target.namespace, now) for name in names]
        services = services_of(world, target)
        figures = [value(service.name) for service in services for value in metrics]
        if any(figures):
            return True
        watches = map(_built_in_watch, names)
        was_lost = services and self.gap(watches, now - FRESH_SECONDS, now)
        return None if was_lost or None in figures else False


def _watch(metric: MetricTarget, where: str, namespace: str) -> Watch:
    """`where` is the metric's namespace, and `namespace` the autoscaler's."""
    span = (FRESH_SECONDS if is_built_in(metric) else HELD_SECONDS) + 2
    if metric.statistic in SUMMED:
        span += metric.period
    labels = {} if metric.is_per_pod else metric.selector.match_labels
    apart: tuple[Requirement, ...] = ()
    if where in {OWN_NAMESPACE, EC2_NAMESPACE} and not metric.is_per_pod:
        labels = series_in_namespace(namespace, SeriesName(where, metric.name, labels)).dimensions
        apart = () if "namespace" in labels else (Requirement("namespace", "DoesNotExist"),)
    if metric.namespace:
        watch = Watch.exactly(where, metric.name, labels, metric.unit, width=1, span=span)
    else:
        watch = Watch.matching(where, metric.name, Selector(labels, apart), width=1, span=span)
    return watch._replace(cadence=CADENCE)


@cache
def _built_in_watch(name: str) -> Watch:
    """Of every pod and Service. Cached, as most readings need several."""
    return _watch(replace(_ANY_AVERAGE, name=name), OWN_NAMESPACE, "")


def is_built_in(metric: MetricTarget) -> bool:
    """Whether it is one of the series that the agent and the router publish."""
    own_name = metric.name in AGENT_METRICS + _ROUTER_METRICS
    return own_name and (
        metric.namespace == OWN_NAMESPACE or (metric.is_per_pod and not metric.namespace)
    )
