"""What LaunchConfigurations and LaunchTemplates share: groups launch pods from them."""

from collections.abc import Iterator
from collections.abc import Set as AbstractSet

from tidelog.services.registry.kinds.base import Deletions
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.base import Resource, Uid
from tidelog.shared.model.compute.machine_image import MachineSpec
from tidelog.shared.model.compute.pod_template import TemplateSpec
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.world import World


def missing_image(
    plan: Plan, namespace: str, spec: TemplateSpec | MachineSpec, field: str
) -> Iterator[Finding]:
    if isinstance(spec, MachineSpec) and not any(plan.has(namespace, i) for i in spec.images):
        yield field, spec.missing_image_message


def in_use_by_groups(
    world: World, source: Resource, noun: str, deletions: Deletions, updated: AbstractSet[Uid]
) -> Iterator[str]:
    for group in world.referrers(Group, source):
        if group.uid not in deletions and group.uid not in updated:
            yield (
                f"{source.ref} is in use by {group.ref}. First scale the group to 0 and "
                f"delete it, or give it another {noun}"
            )
