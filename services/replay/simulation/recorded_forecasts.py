"""The recorded loads from which a what-if's forecasts learn, as they do after a restart."""

from collections.abc import Iterable, Iterator
from heapq import merge

from msgspec.structs import replace

from tidelog.services.metrics.storage.buckets import MINUTE, Point
from tidelog.services.metrics.storage.store import ROLLUPS_KEPT_SECONDS
from tidelog.services.replay.simulation.feed import Arrival
from tidelog.services.replay.simulation.input_file import InputFile
from tidelog.shared.messages.forecast_series import LOAD_NAME
from tidelog.shared.messages.samples import OWN_NAMESPACE
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.document import Document
from tidelog.shared.model.scaling.autoscaler import ScalerSpec

_PREFIX = f"{OWN_NAMESPACE}\n{LOAD_NAME}\n"


def has_forecast(things: Iterable[Document | Resource]) -> bool:
    return any(isinstance(each.spec, ScalerSpec) and each.spec.forecast for each in things)


def rollups_since(things: Iterable[Document | Resource], since: Instant) -> Instant:
    """A forecast learns from all the history that there is."""
    return since - ROLLUPS_KEPT_SECONDS if has_forecast(things) else since


def with_recorded_loads(
    arrivals: Iterator[Arrival], input_file: InputFile, things: Iterable[Document | Resource]
) -> Iterator[Arrival]:
    if not has_forecast(things):
        return arrivals
    job, world = input_file.job()
    # A forecast that was already running had measured a part of the lead-in's first minute.
    was_running = has_forecast(world.resources.values())

    def dated(point: Point) -> Point:
        is_known = was_running and point.time < job.lead_in
        return replace(point, arrival=point.time if is_known else point.time + MINUTE)

    loads = map(dated, input_file.minutes(lambda series: series.startswith(_PREFIX)))
    in_order = sorted(loads, key=lambda point: point.arrival)
    return iter(merge(in_order, arrivals, key=lambda arrival: arrival.arrival))
