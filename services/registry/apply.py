"""Apply: every document is checked first, and then all are committed together."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from msgspec.structs import fields, replace

from tidelog.services.registry import checks, delete, pinning
from tidelog.services.registry.kinds.table import RULES_BY_KIND
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.base import Instant, Labels, Ref, Resource, Target, derive_uid
from tidelog.shared.model.config.resources import NamespaceSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.registry import Created, Labelled, Updated
from tidelog.shared.model.log.answers import Answer, Refused, Remark, Result
from tidelog.shared.model.log.inputs import Apply, Delete
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision
from tidelog.shared.rules.scaling_warnings import find_scaling_warnings


def apply(world: World, command: Apply, now: Instant) -> Decision:
    plan = complete(Plan(world, command.documents, now))
    refuse_if_invalid(plan, command)
    deletions, pruned = prune(plan, command)
    changes, results = write(plan, plan.documents, command)
    revisions, repinned = pinning.repin_readers(plan, command.who)
    events = [*deletions, *new_namespaces(plan, command), *changes, *revisions]
    answer = Answer((*results, *repinned, *pruned), warnings(plan))
    return Decision([] if command.dry_run else events, answer=answer)


def complete(plan: Plan) -> Plan:
    """Add to each spec what its manifest does not say. References see the live fields too."""

    def keep_live_fields(document: Document) -> Document:
        old = plan.existing(document)
        if old is None:
            return document
        spec = RULES_BY_KIND[document.kind].keep_live_fields(old, document.spec)
        return replace(document, spec=spec)

    kept = plan.of(map(keep_live_fields, plan.documents))
    pinned = plan.of(pinning.pin(kept, each) for each in kept.documents)
    return plan.of(
        replace(each, spec=RULES_BY_KIND[each.kind].resolve_references(pinned, each, each.spec))
        for each in pinned.documents
    )


def prune(plan: Plan, command: Apply) -> tuple[list[AnyEvent], tuple[Result, ...]]:
    deletion = Delete((), id=command.id, who=command.who)
    return delete.remove(plan.world, plan.pruned, deletion, plan.updated)


def write(
    plan: Plan, documents: Iterable[Document], command: Apply
) -> tuple[list[AnyEvent], list[Result]]:
    """Create or update some of a plan's documents."""
    events: list[AnyEvent] = []
    results = []
    for index, document in enumerate(documents):
        if old := plan.existing(document):
            changes, note = _update(plan, old, document, command)
            events += changes
            results.append(Result(old.ref, "configured" if changes else "unchanged", note))
        else:
            created = _create(document, derive_uid(command.id, index), command.who)
            events.append(created)
            results.append(Result(created.resource, "created"))
    return events, results


def warnings(plan: Plan) -> tuple[Remark, ...]:
    return _run_check(plan, checks.warnings) + find_scaling_warnings(plan.documents, plan.world)


def refuse_if_invalid(plan: Plan, command: Apply) -> None:
    if command.amend and (stale := _run_check(plan, partial(checks.changed_since, command.after))):
        raise Refused(*stale)
    errors = _run_check(plan, checks.errors)
    if command.only_create:
        errors += _run_check(plan, checks.already_exists)
    if errors:
        raise Refused(*errors)
    if errors := _run_check(plan, partial(checks.stack_errors, command)):
        raise Refused(*errors)
    if in_use := list(delete.in_use_errors(plan.world, plan.pruned, plan.updated)):
        raise Refused(*in_use)


def _run_check(
    plan: Plan, check: Callable[[Plan, Document], Iterable[Finding]]
) -> tuple[Remark, ...]:
    return tuple(
        Remark(message, index, field)
        for index, document in enumerate(plan.documents)
        for field, message in check(plan, document)
    )


def new_namespaces(plan: Plan, command: Apply) -> Iterator[Created]:
    """A namespace is created the first time that a document uses it."""
    for name in sorted({document.namespace for document in plan.documents} - {""}):
        if not plan.has("", Target("Namespace", name)):
            document = Document("Namespace", "", name, NamespaceSpec())
            yield _create(document, derive_uid(command.id, name), command.who)


def _create(document: Document, uid: str, who: str) -> Created:
    ref = Ref(document.kind, document.namespace, document.name, uid)
    return Created(document.spec, document.labels, document.annotations, resource=ref, cause=who)


def _update(
    plan: Plan, old: Resource, document: Document, command: Apply
) -> tuple[list[AnyEvent], str]:
    """The events that bring a resource in line with its document, and a note for the user."""
    rules, spec, who = RULES_BY_KIND[document.kind], document.spec, command.who
    events: list[AnyEvent] = []
    changed = tuple(
        field.encode_name
        for field in fields(spec)
        if getattr(spec, field.name) != getattr(old.spec, field.name)
    )
    if changed and rules.stores_spec_changes:
        events.append(Updated(spec, changed, resource=old.ref, cause=who))
    keep = () if command.amend else old.keys_by_hand
    labels = _label_changes(old.labels, document.labels, keep)
    annotations = _label_changes(old.annotations, document.annotations, keep)
    if labels or annotations:
        events.append(Labelled(labels, annotations, command.amend, resource=old.ref, cause=who))
    effects = rules.update_effects(plan, old, spec, command)
    return [*events, *effects.events], "; ".join(effects.notes)


def _label_changes(old: Labels, new: Labels, keep: tuple[str, ...]) -> dict[str, str | None]:
    """As with kubectl, a key dropped from the manifest is removed, unless a command set it."""
    keys = (key for key in old | new if key in new or key not in keep)
    return {key: new.get(key) for key in keys if old.get(key) != new.get(key)}
