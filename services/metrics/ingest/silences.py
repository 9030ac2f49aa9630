"""Notices when an agent or the router, which report every second, fall silent. Pure."""

from collections.abc import Iterator

from tidelog.services.metrics.series import LiveSeries, Series, series_of
from tidelog.services.metrics.storage.buckets import Point
from tidelog.services.metrics.storage.gaps import gap_point
from tidelog.shared.messages.samples import OWN_NAMESPACE, with_namespace, workload_dimensions
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.world import World

OVERDUE_SECONDS = 1.6
"""Reports are sent mid-second, so by then a whole second has passed without one."""

_ROUTER = "router"


class Silences:
    """A sender is expected from its first report, until its host is lost or no Service is left."""

    def __init__(self, world: World, live: LiveSeries) -> None:
        self._world = world
        self._live = live
        self._heard: dict[str, Instant] = {}
        """By sender: a host's uid, or the router."""
        self._reported: dict[str, int] = {}

    def between(self, points: list[Point]) -> Iterator[Point]:
        """The gaps that end with one of these points."""
        senders = self._senders()
        for point in points:
            if resource := senders.get(point.series):
                yield from self._gaps(resource, point.arrival, point.arrival - 1)
                self._heard[_key(resource)] = point.arrival

    def ongoing(self, now: Instant) -> Iterator[Point]:
        """The gaps of those that are still silent, once a second."""
        for key, resource in self.refresh().items():
            if self._reported.get(key) != int(now) and (gaps := self._gaps(resource, now, now)):
                self._reported[key] = int(now)
                yield from gaps

    def refresh(self) -> dict[str, Resource]:
        """Forget senders that are no longer expected, and note reports that came another way."""
        expected, heard = {}, dict[str, Instant]()
        for series, resource in self._senders().items():
            key = _key(resource)
            if time := self._live.heard.get(series, self._heard.get(key)):
                expected[key], heard[key] = resource, max(time, resource.created, heard.get(key, 0))
        self._heard = heard
        self._reported = {key: time for key, time in self._reported.items() if key in heard}
        return expected

    def _senders(self) -> dict[Series, Resource]:
        """A series that each of them publishes every second."""
        found: dict[Series, Resource] = {}
        for host in self._world.all(Host):
            if not host.lost:
                found[series_of(OWN_NAMESPACE, "disk_free", {"host": host.name}, "Bytes")] = host
        for service in self._world.all(Service):
            own = with_namespace({"service": service.name}, service.namespace)
            found[series_of(OWN_NAMESPACE, "concurrency", own, None)] = service
        return found

    def _gaps(self, sender: Resource, now: Instant, until: Instant) -> list[Point]:
        last = self._heard.get(_key(sender), now)
        if now - last <= OVERDUE_SECONDS:
            return []
        since, until = last + 1, max(last + 1, until)
        if isinstance(sender, Service):
            return [gap_point(since, until, "router")]
        scopes = (workload_dimensions(self._world, pod) for pod in self._world.pods_on(sender.name))
        distinct = {tuple(scope.items()): scope for scope in scopes if scope}
        return [gap_point(since, until, "agent", scope) for scope in distinct.values()]


def _key(sender: Resource) -> str:
    return _ROUTER if isinstance(sender, Service) else sender.uid
