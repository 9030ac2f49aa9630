"""Releases. `deploy` and `rollback` record them, in releases/."""

from collections.abc import Iterator
from collections.abc import Set as AbstractSet

from tidelog.services.registry.kinds.base import Deletions, KindRules
from tidelog.shared.model.base import Uid
from tidelog.shared.model.config.release import Release, ReleaseSpec
from tidelog.shared.model.world import World
from tidelog.shared.rules.releases.history import last_good, siblings


class ReleaseRules(KindRules[Release, ReleaseSpec]):
    def in_use_errors(
        self, world: World, resource: Release, deletions: Deletions, updated: AbstractSet[Uid]
    ) -> Iterator[str]:
        if resource.owner is None or resource.owner.uid in deletions:
            return
        if not resource.finished:
            yield f"{resource.ref} is in progress. To stop it, run `tidelog rollback`"
        elif resource is last_good(siblings(world, resource)):
            yield f"{resource.ref} is what a failed release would go back to. Deploy another first"
