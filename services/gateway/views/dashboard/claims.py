"""The overview page's rows for PersistentVolumeClaims."""

from msgspec import Struct

from tidelog.services.gateway.views.kinds.claim import ClaimView
from tidelog.shared.model.base import EventId, Instant, Ref
from tidelog.shared.model.storage.claim import Claim
from tidelog.shared.model.world import World


class ClaimRow(Struct, rename="camel"):
    ref: Ref
    state: str
    message: str
    host: str | None
    data: str
    """Where on its host the data is."""
    used_by: list[str]
    because: EventId


def claim_rows(world: World, now: Instant) -> list[ClaimRow]:
    return [
        ClaimRow(
            each.ref, view.summary, view.message, each.host, each.where, view.used_by, each.because
        )
        for each in world.all(Claim)
        for view in [ClaimView(world, each, now)]
    ]
