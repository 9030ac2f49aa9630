"""Asks the policy service for autoscalers' live readings, which change too often to be logged."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Bus, NoResponder, Unavailable
from tidelog.shared.model.base import Resource, Uid
from tidelog.shared.model.log import codec
from tidelog.shared.model.scaling.autoscaler import Assessment, Scaler

_TIMEOUT_SECONDS = 1.0
_decode = codec.decoder(dict[Uid, Assessment])


def has_live_readings(resource: Resource) -> bool:
    return isinstance(resource, Scaler) and bool(resource.spec.metric_targets)


async def with_live_readings(bus: Bus, resources: Sequence[Resource]) -> list[Resource]:
    """Add live readings to autoscalers. They show as unknown if the policy service is down."""
    readings: dict[Uid, Assessment] = {}
    if uids := [resource.uid for resource in resources if has_live_readings(resource)]:
        with suppress(NoResponder, TimeoutError, Unavailable):
            question = codec.encode(uids)
            readings = _decode(await bus.request(subjects.ASSESSMENTS, question, _TIMEOUT_SECONDS))
    return [
        replace(r, live=readings.get(r.uid), live_requested=True) if has_live_readings(r) else r
        for r in resources
    ]
