"""Stacks: the record of which resources are applied, or released, together."""

from collections.abc import Iterator

from tidelog.services.registry import stack_members
from tidelog.services.registry.kinds.base import KindRules
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.base import Resource
from tidelog.shared.model.config.release import Release
from tidelog.shared.model.config.stack import Stack, StackSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.inputs import Apply
from tidelog.shared.model.world import World
from tidelog.shared.rules.releases.history import releases_of


class StackRules(KindRules[Stack, StackSpec]):
    def stack_errors(
        self, plan: Plan, document: Document, spec: StackSpec, command: Apply
    ) -> Iterator[Finding]:
        yield from _duplicate_exports(plan.world, document, spec)
        # A stack is named after its file by default, and many files are called template.yaml.
        # An unrelated template must not replace an existing stack by accident.
        old = plan.existing(document)
        if old and not command.stack and old.spec.keys and old.spec.keys.isdisjoint(spec.keys):
            problem = f"{old.ref} has none of these resources, and would lose all of its own"
            remedy = (
                f"Choose another name with --stack, or give --stack {old.name} if that is meant"
            )
            yield "", f"{problem}. {remedy}"

    def contents(self, world: World, resource: Stack) -> list[Release]:
        return releases_of(world, resource)

    def dependents(self, world: World, resource: Stack) -> list[Resource]:
        return stack_members.deleted_with(world, resource)


def _duplicate_exports(world: World, document: Document, spec: StackSpec) -> Iterator[Finding]:
    """Export names are unique in a namespace, so that an import is never ambiguous."""
    exports = {output.export for output in spec.outputs.values() if output.export}
    for other in world.ownerless(Stack, "Stack", document.namespace):
        if other.name != document.name and (both := exports & other.spec.exports.keys()):
            yield "", f"{other.ref} already exports {min(both)!r}. Give this export another name"
