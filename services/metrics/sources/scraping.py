"""Scrapes the pods that are annotated `prometheus.io/scrape: "true"`."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from math import ceil

from tidelog.services.metrics.http_client import FetchError, Server, fetch
from tidelog.services.metrics.sources.exposition import (
    Counters,
    Metric,
    Metrics,
    Page,
    read_lines,
)
from tidelog.services.metrics.sources.polling import Plan
from tidelog.shared.messages.samples import (
    MAX_VALUES,
    OWN_NAMES,
    OWN_NAMESPACE,
    Sample,
    with_namespace,
    workload_dimensions,
)
from tidelog.shared.model.base import Instant, Labels, Resource
from tidelog.shared.model.common.formatting import parse_duration
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.runtime.runtime import Runtime

MAX_LINES = 5000
_INTERVAL_SECONDS = 5.0
_SHORTEST_STALE_SECONDS = 5
_TIMEOUT_SECONDS = 10
_LINES_AT_A_TIME = 200
_SHORT_PAGE_LINES = 500
_LINES_PER_SECOND = 25_000
_OWN_DIMENSIONS = {"namespace", "pod", "workload"}

IsWatched = Callable[[str, str], bool]


def plan_scrape(
    runtime: Runtime, is_watched: IsWatched, long_page_lock: asyncio.Lock, pod: Resource
) -> Plan | None:
    if not (isinstance(pod, Pod) and pod.scraped and pod.status.was_ready and pod.active):
        return None
    # A restart resets its counters, even where they have since passed their old values.
    settings = (pod.annotations, pod.status.address, pod.status.ports, pod.restarts, pod.owner)
    scrape = _Scrape(runtime, is_watched, long_page_lock, pod)
    return Plan(settings, _interval(pod), scrape)


def stale_after(pod: Pod) -> int:
    """How many seconds a value that was scraped from it stays valid."""
    return max(ceil(3 * _interval(pod)), _SHORTEST_STALE_SECONDS)


def _interval(pod: Pod) -> float:
    every = parse_duration(pod.annotations.get("tidelog.io/scrape-interval", ""))
    return max(every or _INTERVAL_SECONDS, 1)


class _Scrape:
    def __init__(
        self, runtime: Runtime, is_watched: IsWatched, long_page_lock: asyncio.Lock, pod: Pod
    ) -> None:
        self._runtime = runtime
        self._is_watched = is_watched
        self._long_page_lock = long_page_lock
        self._pod = pod
        self._counters = Counters(2 * MAX_LINES)

    async def poll(self) -> list[Sample]:
        response = await fetch(Server(_url(self._pod), _TIMEOUT_SECONDS, {"Accept": "text/plain"}))
        now = self._runtime.now()
        if response.status != 200:
            raise FetchError(f"it answered with status {response.status}; check prometheus.io/path")
        text = response.text
        if (lines := text.count("\n")) > MAX_LINES:
            raise FetchError(f"its page has over {MAX_LINES:,} lines, the limit for one pod")
        if lines <= _SHORT_PAGE_LINES:
            return await self._take(text, now)
        # Long pages are parsed one at a time and rate-limited, so that they cannot starve the
        # service.
        async with self._long_page_lock:
            await asyncio.sleep(lines / _LINES_PER_SECOND)
            return await self._take(text, now)

    async def _take(self, text: str, now: Instant) -> list[Sample]:
        found = self._counters.metrics_from(await _read(text), now)
        return list(self._samples(found, now))

    def _samples(self, found: Metrics, now: Instant) -> Iterator[Sample]:
        pod = with_namespace({"pod": self._pod.name}, self._pod.namespace)
        workload = workload_dimensions(self._runtime.world, self._pod)

        def dimension_sets(metric: Metric) -> list[Labels]:
            """The dimensions to publish under. Labelled per-pod series are kept only if watched."""
            labels = {_label(key): value for key, value in metric.labels}
            watched = any(self._is_watched(OWN_NAMESPACE, name) for name in self._names(metric))
            owners = [workload] if workload else []
            if watched or not labels or not workload:
                owners.append(pod)
            return [labels | owner for owner in owners]

        values, histograms, _ = _with_totals(found)
        for metric, value in values.items():
            unit = "Count/Second" if metric.is_rate else None
            for name in self._names(metric):
                yield from (
                    Sample(name, value, OWN_NAMESPACE, d, unit, now) for d in dimension_sets(metric)
                )
        for metric, counts in histograms.items():
            if not counts:
                continue
            bounds, observed = list(counts)[:MAX_VALUES], list(counts.values())[:MAX_VALUES]
            for dimensions in dimension_sets(metric):
                name = self._names(metric)[0]
                yield Sample(name, None, OWN_NAMESPACE, dimensions, None, now, bounds, observed)

    def _names(self, metric: Metric) -> list[str]:
        """Its names.

        Manifests written for Kubernetes' adapters name a counter's rate in three ways.
        """
        others = [f"{metric.name}_total", f"{metric.name}_per_second"] if metric.is_rate else []
        watched = (n for n in others if n not in OWN_NAMES and self._is_watched(OWN_NAMESPACE, n))
        return [f"exported_{metric.name}" if metric.name in OWN_NAMES else metric.name, *watched]


def _label(key: str) -> str:
    return f"exported_{key}" if key in _OWN_DIMENSIONS else key


def _with_totals(found: Metrics) -> Metrics:
    """Add each metric's sum over its labels. A summary's quantiles cannot be summed."""
    totals: dict[Metric, float] = defaultdict(float)
    for metric, value in found.values.items():
        if "quantile" not in dict(metric.labels) and metric.name not in found.incomplete:
            totals[metric._replace(labels=())] += value
    histograms: dict[Metric, Counter[float]] = defaultdict(Counter)
    for metric, counts in found.histograms.items():
        histograms[metric._replace(labels=())].update(counts)
    return Metrics(
        found.values | totals,
        found.histograms | {metric: dict(counts) for metric, counts in histograms.items()},
    )


def _url(pod: Pod) -> str:
    def annotation(name: str, default: str) -> str:
        return pod.annotations.get(f"prometheus.io/{name}", default)

    if pod.status.address is None:
        raise FetchError("it has no port. Give its container a containerPort")
    host, _, port = pod.status.address.rpartition(":")
    if wanted := annotation("port", ""):
        declared = {str(key): reached for key, reached in pod.status.ports.items()}
        declared |= {
            each.name: pod.status.ports[each.container_port]
            for container in pod.template.spec.long_running
            for each in container.ports
            if each.name and each.container_port in pod.status.ports
        }
        if wanted not in declared:
            raise FetchError("prometheus.io/port is not a containerPort. Add it to the ports")
        port = str(declared[wanted])
    return f"http://{host}:{port}/{annotation('path', 'metrics').lstrip('/')}"


async def _read(text: str) -> Page:
    page: Page = {}
    try:
        for count, (line, value) in enumerate(read_lines(text), 1):
            page[line] = value
            if count % _LINES_AT_A_TIME == 0:
                await asyncio.sleep(0)
    except ValueError as error:
        raise FetchError(f"{error}; check prometheus.io/path") from None
    return page
