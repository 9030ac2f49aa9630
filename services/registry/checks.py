"""Checks of a document against existing resources. The manifest reader has checked the rest.

These are the checks that every kind gets. Each kind's own are in kinds/.
"""

from collections.abc import Iterable, Iterator

from tidelog.services.registry import pinning, stack_members
from tidelog.services.registry.common_checks import (
    claim_warnings,
    copy_warnings,
    placement_warnings,
)
from tidelog.services.registry.kinds.table import RULES_BY_KIND
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.inputs import Apply


def errors(plan: Plan, document: Document) -> Iterator[Finding]:
    rules = RULES_BY_KIND[document.kind]
    if plan.is_duplicate(document):
        yield "metadata.name", f"{document.kind}/{document.name} is given twice"
    if old := plan.existing(document):
        yield from rules.update_errors(old, document.spec)
    yield from rules.errors(plan, document, document.spec)
    yield from pinning.errors(plan, document, rules.pod_spec_field)


def stack_errors(command: Apply, plan: Plan, document: Document) -> Iterable[Finding]:
    return RULES_BY_KIND[document.kind].stack_errors(plan, document, document.spec, command)


def already_exists(plan: Plan, document: Document) -> Iterator[Finding]:
    if old := plan.existing(document):
        yield "metadata.name", f"{old.ref} already exists"


def changed_since(position: int, plan: Plan, document: Document) -> Iterator[Finding]:
    """Optimistic concurrency: an edit is refused if the resource changed after it was read."""
    old = plan.existing(document)
    if not old or max(old.applied, old.labelled_by or old.applied).position > position:
        yield "", f"{document.kind}/{document.name} has changed since it was read. Try again"


def warnings(plan: Plan, document: Document) -> Iterator[Finding]:
    rules = RULES_BY_KIND[document.kind]
    yield from _stack_warnings(plan, document)
    if template := rules.pod_template(document.spec):
        yield from placement_warnings(plan, rules.pod_spec_field, template.spec)
        yield from claim_warnings(plan, document.namespace, rules.pod_spec_field, template.spec)
        if not plan.existing(document):
            yield from copy_warnings(plan, document.namespace, rules.pod_spec_field, template.spec)
    yield from rules.warnings(plan, document, document.spec)


def _stack_warnings(plan: Plan, document: Document) -> Iterator[Finding]:
    old = plan.existing(document)
    if not old:
        return
    new_stack, old_stack = plan.stack_of(document), stack_members.stack_of(plan.world, old)
    if new_stack and not old_stack:
        yield "metadata.name", f"{old.ref} exists, and now belongs to the stack {new_stack}"
    elif old_stack and not new_stack and old.spec != document.spec:
        yield "metadata.name", f"{old.ref} belongs to {old_stack.ref}, whose next apply resets it"
