"""Namespaces. Deleting one deletes everything in it but its claims."""

from collections.abc import Iterator
from collections.abc import Set as AbstractSet

from tidelog.services.registry.kinds.base import Deletions, KindRules
from tidelog.shared.model.base import Resource, Uid
from tidelog.shared.model.compute.pod_template import CLAIM
from tidelog.shared.model.config.resources import Namespace, NamespaceSpec
from tidelog.shared.model.storage.claim import Claim
from tidelog.shared.model.world import World


class NamespaceRules(KindRules[Namespace, NamespaceSpec]):
    def contents(self, world: World, resource: Namespace) -> list[Resource]:
        """Owned resources are left out, because they are deleted after their owners anyway."""
        return [
            each
            for each in world.all(Resource)
            if each.namespace == resource.name and not each.owner and not isinstance(each, Claim)
        ]

    def in_use_errors(
        self, world: World, resource: Namespace, deletions: Deletions, updated: AbstractSet[Uid]
    ) -> Iterator[str]:
        for claim in world.ownerless(Claim, CLAIM, resource.name):
            if claim.uid not in deletions and not claim.deleting:
                yield (
                    f"{resource.ref} has {claim.ref}, whose data is deleted only by name. First "
                    "delete that, with the workloads that use it"
                )
                return
