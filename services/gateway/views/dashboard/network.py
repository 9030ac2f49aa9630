"""The overview page's rows for Services and Ingresses, and the requests that they serve."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from tidelog.services.gateway.metric_queries import query_metrics
from tidelog.services.gateway.views.release_progress import (
    Address,
    ingress_addresses,
    service_addresses,
)
from tidelog.shared.backend.interface import Bus
from tidelog.shared.messages import metric_queries as q
from tidelog.shared.messages.samples import OWN_NAMESPACE
from tidelog.shared.model.base import EventId, Instant, Ref
from tidelog.shared.model.common.selector import Requirement, Selector
from tidelog.shared.model.network.ingress import Ingress
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.world import World

_WINDOW_SECONDS = 30
_MINUTE = 60
_SAMPLES_READ_FOR_SECONDS = 3 * 3600
"""Before that, rollups are read, and those have only whole minutes."""
_STATISTICS = {"requests_per_second": "Average", "error_rate": "Average", "latency": "p95"}
_WHOLE_SERVICES = Selector(
    match_expressions=(Requirement("service", "Exists"), Requirement("version", "DoesNotExist"))
)


class NetworkRow(Struct, rename="camel"):
    """A Service or an Ingress."""

    ref: Ref
    addresses: list[str]
    message: str
    """Why it does not listen, if it should."""
    services: list[str]
    """The Services whose requests it shows: itself, or an Ingress's backends."""
    ready: int | None
    """A Service's ready pods."""
    because: EventId


class TrafficRow(Struct, rename="camel"):
    namespace: str
    service: str
    requests_per_second: float | None
    error_rate: float | None
    """From 0 to 1. None without requests."""
    latency: float | None
    """The 95th percentile, in seconds."""


class Traffic(Struct):
    seconds: int
    """The length of the period that the figures cover."""
    services: list[TrafficRow]


def network_rows(world: World, now: Instant) -> list[NetworkRow]:
    rows = []
    for ingress in world.all(Ingress):
        backends = [*dict.fromkeys(backend.service for backend in ingress.spec.backends)]
        rows.append(_row(ingress, ingress_addresses(world, ingress, now), backends, None))
    for service in world.all(Service):
        ready = len(world.pods_behind(service))
        rows.append(_row(service, service_addresses(world, service), [service.name], ready))
    return rows


def _row(
    resource: Service | Ingress, found: Iterable[Address], services: list[str], ready: int | None
) -> NetworkRow:
    addresses = list(found)
    urls = dict.fromkeys(each["url"] for each in addresses if each["url"])
    problems = dict.fromkeys(each["problem"] for each in addresses if "problem" in each)
    return NetworkRow(resource.ref, [*urls], "; ".join(problems), services, ready, resource.because)


async def traffic(bus: Bus, at: Instant, now: Instant) -> Traffic:
    """Every Service's requests just before a time, from one reading of the metric history."""
    end, seconds = int(at), _WINDOW_SECONDS
    if now - at > _SAMPLES_READ_FOR_SECONDS:
        end, seconds = end - end % _MINUTE, _MINUTE
    question = q.Summarize(OWN_NAMESPACE, _STATISTICS, _WHOLE_SERVICES, end - seconds, end)
    figures = defaultdict[tuple[str, str], dict[str, float]](dict)
    for each in (await query_metrics(bus, question, q.Summaries)).items:
        service = (each.dimensions.get("namespace", "default"), each.dimensions["service"])
        figures[service][each.name] = each.value
    rows = [TrafficRow(*service, *map(own.get, _STATISTICS)) for service, own in figures.items()]
    return Traffic(seconds, rows)
