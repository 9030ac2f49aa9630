"""An autoscaler's figures change every second, so they are not in the log. They are asked for."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Bus, NoResponder, Unavailable
from tidelog.shared.model.base import Resource, Uid
from tidelog.shared.model.log import codec
from tidelog.shared.model.scaling.autoscaler import Assessment, Scaler

_PATIENCE_SECONDS = 1.0
_decode = codec.decoder(dict[Uid, Assessment])


def is_live(resource: Resource) -> bool:
    return isinstance(resource, Scaler) and bool(resource.spec.aims)


async def with_live_figures(bus: Bus, resources: Sequence[Resource]) -> list[Resource]:
    """If the policy service does not answer, they are shown as unknown."""
    figures: dict[Uid, Assessment] = {}
    if uids := [resource.uid for resource in resources if is_live(resource)]:
        with suppress(NoResponder, TimeoutError, Unavailable):
            question = codec.encode(uids)
            figures = _decode(await bus.request(subjects.ASSESSMENTS, question, _PATIENCE_SECONDS))
    return [replace(r, live=figures.get(r.uid), asked=True) if is_live(r) else r for r in resources]
