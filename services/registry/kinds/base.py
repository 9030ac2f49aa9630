"""The hooks through which a kind takes part in apply and delete.

A kind subclasses `KindRules` in a file of its own, overrides what it needs, and adds a line to
table.py. The hooks are listed in the order in which they run.
"""

from collections.abc import Iterable, Sequence
from collections.abc import Set as AbstractSet
from typing import Generic, NamedTuple, TypeVar

from tidelog.services.registry import stack_members
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.base import Resource, Uid
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.document import Document
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.registry import Deleted
from tidelog.shared.model.log.inputs import Apply, Delete
from tidelog.shared.model.world import World

R = TypeVar("R", bound=Resource)
S = TypeVar("S")

Deletions = dict[Uid, Resource]
"""The resources that one command deletes."""


class UpdateEffects(NamedTuple):
    """What updating a resource does, besides changing its spec and its labels."""

    events: Sequence[AnyEvent] = ()
    notes: Sequence[str] = ()
    """Shown to the user beside "configured" or "unchanged"."""


class KindRules(Generic[R, S]):
    """`R` is the kind's resource class and `S` its spec. Used as it is, it adds no rules."""

    stores_spec_changes = True
    """If False, an apply to an existing resource changes only its labels and annotations."""
    pod_spec_field = "spec.template.spec"
    """Where a manifest has the pod spec that `pod_template` returns."""

    def pod_template(self, spec: S) -> PodTemplate | None:
        """The template of its pods, to be checked against hosts and Services."""
        return None

    # Apply: complete the spec.

    def keep_live_fields(self, old: R, spec: S) -> S:
        """Carry over what a command has set and the manifest does not mention."""
        return spec

    def resolve_references(self, plan: Plan, document: Document, spec: S) -> S:
        """Copy in what the spec takes from other resources."""
        return spec

    # Apply: check it. One error refuses the whole apply.

    def update_errors(self, old: R, spec: S) -> Iterable[Finding]:
        """Why an existing resource may not get this spec, such as an immutable field."""
        if old.owner:
            return [("metadata.name", f"{old.ref} belongs to {old.owner}. Apply that instead")]
        return self.immutable_field_errors(old, spec)

    def immutable_field_errors(self, old: R, spec: S) -> Iterable[Finding]:
        return ()

    def errors(self, plan: Plan, document: Document, spec: S) -> Iterable[Finding]:
        return ()

    def stack_errors(
        self, plan: Plan, document: Document, spec: S, command: Apply
    ) -> Iterable[Finding]:
        """Conflicts between stacks. These are checked only if there is no other error."""
        old, new_stack = plan.existing(document), plan.stack_of(document)
        if old and new_stack:
            old_stack = stack_members.stack_of(plan.world, old)
            if old_stack and old_stack.name != new_stack:
                yield "metadata.name", f"{old.ref} belongs to {old_stack.ref}. Give it another name"

    def warnings(self, plan: Plan, document: Document, spec: S) -> Iterable[Finding]:
        return ()

    # Apply: commit it.

    def update_effects(self, plan: Plan, old: R, spec: S, command: Apply) -> UpdateEffects:
        return UpdateEffects()

    # Delete: what goes with it. Resources that it owns are left to their controllers.

    def contents(self, world: World, resource: R) -> Iterable[Resource]:
        """What is deleted with it, exactly as if the user had named each one."""
        return ()

    def dependents(self, world: World, resource: R) -> Iterable[Resource]:
        """What is deleted with it even while running, unless the delete orphans dependents."""
        return ()

    # Delete: what refuses it. --force overrides both.

    def still_running_errors(self, world: World, resource: R) -> Iterable[str]:
        """Why its pods must be stopped first. Not checked if the delete orphans them."""
        return ()

    def in_use_errors(
        self, world: World, resource: R, deletions: Deletions, updated: AbstractSet[Uid]
    ) -> Iterable[str]:
        """Why it is still needed. `updated` are the resources that the same commit updates."""
        return ()

    # Delete: it names a policy or a scheduled action that is being deleted with its target.

    def is_useless_without(self, world: World, resource: R, deleted: Deletions) -> bool:
        """Whether it should be deleted too."""
        return False

    def drop_references(
        self, world: World, resource: R, deleted: Deletions, who: str
    ) -> Iterable[AnyEvent]:
        """If not, the events that take those references out of its spec."""
        return ()

    # Delete: commit it.

    def deletion_event(self, resource: R, command: Delete) -> AnyEvent:
        return Deleted(command.orphan, resource=resource.ref, cause=command.who)
