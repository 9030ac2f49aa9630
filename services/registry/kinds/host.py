"""Hosts. Their agents create them, so there are only rules for deleting."""

from collections.abc import Iterator
from collections.abc import Set as AbstractSet

from tidelog.services.registry.kinds.base import Deletions, KindRules
from tidelog.shared.model.base import Uid
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.world import World


class HostRules(KindRules[Host, object]):
    def in_use_errors(
        self, world: World, resource: Host, deletions: Deletions, updated: AbstractSet[Uid]
    ) -> Iterator[str]:
        if not resource.lost:
            yield (
                f"{resource.ref} is not lost. First drain it and stop its agent, or it will join "
                "again"
            )


"again"
