"""Which resources belong to a stack."""

from collections.abc import Sequence

from tidelog.shared.model.base import Resource, Target
from tidelog.shared.model.compute.pod_template import CLAIM
from tidelog.shared.model.config.stack import Stack, StackSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.world import World
from tidelog.shared.rules.documents import key_of


def deleted_with(world: World, stack: Stack) -> list[Resource]:
    """The stack's members that still exist, except claims and those marked Retain."""
    return [
        resource
        for member in stack.spec.resources
        if not member.retained and member.kind != CLAIM
        for resource in world.named(Resource, member.kind, stack.namespace, member.name)
        if resource.spec.name_scope == member.target and not resource.owner
    ]


def pruned_by(world: World, documents: Sequence[Document]) -> list[Resource]:
    """The members of the stacks being applied that are no longer among the documents."""
    stacks = [
        stack
        for each in documents
        if isinstance(each.spec, StackSpec)
        and (stack := world.find(Stack, each.namespace, Target(each.kind, each.name)))
    ]
    if not stacks:
        return []
    applied = {(each.namespace, key_of(each)) for each in documents}
    members = (resource for stack in stacks for resource in deleted_with(world, stack))
    return [each for each in members if (each.namespace, key_of(each)) not in applied]


def stack_of(world: World, resource: Resource) -> Stack | None:
    key = key_of(resource)
    return next(
        (stack for stack in world.referrers(Stack, resource) if key in stack.spec.keys), None
    )
