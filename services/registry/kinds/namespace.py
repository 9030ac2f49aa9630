"""Namespaces. Deleting one deletes everything in it."""

from tidelog.services.registry.kinds.base import KindRules
from tidelog.shared.model.base import Resource
from tidelog.shared.model.config.resources import Namespace, NamespaceSpec
from tidelog.shared.model.world import World


class NamespaceRules(KindRules[Namespace, NamespaceSpec]):
    def contents(self, world: World, resource: Namespace) -> list[Resource]:
        """Owned resources are left out, because they are deleted after their owners anyway."""
        return [
            each
            for each in world.all(Resource)
            if each.namespace == resource.name and not each.owner
        ]
