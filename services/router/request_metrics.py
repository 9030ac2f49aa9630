"""Turns request statistics into samples for alarms, autoscalers and analyses. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from tidelog.services.router.routes import Route
from tidelog.shared.messages.samples import MAX_VALUES, OWN_NAMESPACE, Sample, with_namespace
from tidelog.shared.model.base import Instant, Seconds, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.network.service import ROLLOUT_HASH_LABEL, Service
from tidelog.shared.model.workloads.group import TEMPLATE_HASH_LABEL
from tidelog.shared.model.world import World


@dataclass
class RequestStats:
    requests: int = 0
    """Completed requests."""
    failed: int = 0
    retried: int = 0
    """Attempts that failed and were retried, so that the client did not see them."""
    abandoned: int = 0
    """Completed requests whose client left before the end of the response."""
    in_flight: int = 0
    latencies: Counter[Seconds] = field(default_factory=Counter)

    def add(self, other: "RequestStats", *, attempts: bool) -> None:
        """Retried and abandoned requests count against a version or a pod, not a Service."""
        retried = other.retried if attempts else 0
        self.requests += other.requests + retried
        self.failed += other.failed + retried + (other.abandoned if attempts else 0)
        self.in_flight += other.in_flight
        self.latencies.update(other.latencies)


Traffic = dict[tuple[Uid, Uid | None], RequestStats]
"""By Service and pod. The pod is None for requests that reached no pod."""


class RequestMetrics:
    def __init__(self, world: World) -> None:
        self._world = world
        self._pods: dict[Uid, Pod] = {}

    def samples(
        self, routes: Sequence[Route], traffic: Traffic, period: Seconds, now: Instant
    ) -> list[Sample]:
        idle = {
            (route.service.uid, pod): RequestStats()
            for route in routes
            for pod in (None, *route.stable, *(route.canary or ()))
        }
        # Remember pods for one more round, as their last requests may be counted after deletion.
        known, self._pods = self._pods, {}
        series: dict[tuple[tuple[str, str], ...], RequestStats] = defaultdict(RequestStats)
        for (service_uid, pod_uid), stats in (idle | traffic).items():
            service = self._world.get(Service, service_uid)
            if service is None:
                continue
            scopes = [{"service": service.name}]
            if pod_uid and (pod := self._world.get(Pod, pod_uid) or known.get(pod_uid)):
                self._pods[pod_uid] = pod
                scopes.append({"pod": pod.name})
                version = pod.labels.get(ROLLOUT_HASH_LABEL) or pod.labels.get(TEMPLATE_HASH_LABEL)
                if version:
                    scopes.append({"service": service.name, "version": version})
            for scope in scopes:
                key = tuple(with_namespace(scope, service.namespace).items())
                series[key].add(stats, attempts=scope is not scopes[0])
        return [s for key, stats in series.items() for s in _samples(dict(key), stats, period, now)]


def _samples(
    dimensions: dict[str, str], stats: RequestStats, period: Seconds, now: Instant
) -> Iterator[Sample]:
    sample = partial(Sample, namespace=OWN_NAMESPACE, dimensions=dimensions, time=now)
    yield sample("requests_per_second", round(stats.requests / period, 2))
    yield sample("concurrency", stats.in_flight)
    if stats.requests:
        yield sample(
            "error_rate", values=[0, 1], counts=[stats.requests - stats.failed, stats.failed]
        )
    latencies = list(stats.latencies)
    for first in range(0, len(latencies), MAX_VALUES):
        values = latencies[first : first + MAX_VALUES]
        counts: list[float] = [stats.latencies[value] for value in values]
        yield sample("latency", unit="Seconds", values=values, counts=counts)
