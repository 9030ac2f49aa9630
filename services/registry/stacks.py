"""Which resources are a stack's, and what may not happen to one."""

from collections.abc import Iterator, Sequence

from tidelog.shared.model.base import Resource, Target
from tidelog.shared.model.config.stack import Stack, StackSpec
from tidelog.shared.model.kinds import known_by
from tidelog.shared.model.log.inputs import Document
from tidelog.shared.model.world import World


def going_with(world: World, stack: Stack) -> list[Resource]:
    """Those of its members that still exist, and are not to be retained."""
    return [
        resource
        for member in stack.spec.resources
        if not member.retained
        for resource in world.named(Resource, member.kind, stack.namespace, member.name)
        if known_by(resource.spec) == member.target and not resource.owner
    ]


def leaving(world: World, documents: Sequence[Document]) -> list[Resource]:
    """What the stacks among these documents have, and the documents no longer give."""
    stacks = [
        stack
        for each in documents
        if isinstance(each.spec, StackSpec)
        and (stack := world.find(Stack, each.namespace, Target(each.kind, each.name)))
    ]
    given = {(d.kind, d.namespace, d.name, known_by(d.spec)) for d in documents if stacks}
    members = (resource for stack in stacks for resource in going_with(world, stack))
    return [r for r in members if (r.kind, r.namespace, r.name, known_by(r.spec)) not in given]


def holder(world: World, resource: Resource) -> Stack | None:
    key = (resource.kind, resource.name, known_by(resource.spec))
    return next((stack for stack in world.users(Stack, resource) if key in stack.spec.keys), None)


def rivals(world: World, document: Document, spec: StackSpec) -> Iterator[str]:
    """An export has one stack, or an import could not say which it means."""
    own = {output.export for output in spec.outputs.values()} - {""}
    for other in world.ownerless(Stack, "Stack", document.namespace):
        if other.name != document.name and (both := own & other.spec.exports.keys()):
            yield f"{other.ref} already exports {min(both)!r}. Give this export another name"
