"""PersistentVolumeClaims. A delete only marks one: its host removes it, once no pod uses it."""

from collections.abc import Iterator
from collections.abc import Set as AbstractSet

from msgspec.structs import replace

from tidelog.services.registry.kinds.base import Deletions, KindRules
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.base import Resource, Uid
from tidelog.shared.model.compute.pod_template import CLAIM
from tidelog.shared.model.document import Document
from tidelog.shared.model.events.claims import ClaimDeleteRequested
from tidelog.shared.model.log.inputs import Delete
from tidelog.shared.model.storage.claim import Claim, ClaimSpec, claim_named
from tidelog.shared.model.world import World
from tidelog.shared.rules.claims import pods_using
from tidelog.shared.rules.one_writer import workload_of


class ClaimRules(KindRules[Claim, ClaimSpec]):
    def keep_live_fields(self, old: Claim, spec: ClaimSpec) -> ClaimSpec:
        return replace(spec, volume_name=spec.volume_name or old.spec.volume_name)

    def immutable_field_errors(self, old: Claim, spec: ClaimSpec) -> Iterator[Finding]:
        if old.deleting:
            yield "metadata.name", f"{old.ref} is being deleted. Apply it again once it is gone"
        elif old.host and spec.volume_name != old.spec.volume_name:
            yield "spec.volumeName", f"it cannot change once {old.ref} is bound. Use a new claim"

    def errors(self, plan: Plan, document: Document, spec: ClaimSpec) -> Iterator[Finding]:
        """With two claims on one volume, deleting either would delete the other's data."""
        if not spec.volume_name:
            return
        claims: list[Claim | Document] = [*plan.world.all(Claim), *plan.documents]
        specs = {(each.namespace, each.name): each.spec for each in claims if each.kind == CLAIM}
        del specs[document.namespace, document.name]
        for (namespace, name), other in sorted(specs.items()):
            if isinstance(other, ClaimSpec) and other.volume_name == spec.volume_name:
                holder = f"{claim_named(name)} in {namespace}"
                yield "spec.volumeName", f"{holder} has that volume. Use that claim, or delete it"

    def in_use_errors(
        self, world: World, resource: Claim, deletions: Deletions, updated: AbstractSet[Uid]
    ) -> Iterator[str]:
        """Otherwise the data would vanish much later, when the pod next happens to be replaced."""
        for pod in pods_using(world, resource):
            if pod.active and not _is_being_deleted(world, pod, deletions):
                user = (workload_of(world, pod) if pod.owner else None) or pod
                yield f"{resource.ref} is in use by {pod.ref}. First delete {user.ref}"
                return

    def deletion_event(self, resource: Claim, command: Delete) -> ClaimDeleteRequested:
        return ClaimDeleteRequested(resource=resource.ref, cause=command.who)


def _is_being_deleted(world: World, resource: Resource, deletions: Deletions) -> bool:
    if resource.uid in deletions:
        return True
    if resource.owner is None:
        return False
    owner = world.resources.get(resource.owner.uid)
    return owner is None or _is_being_deleted(world, owner, deletions)
