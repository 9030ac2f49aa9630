"""An apply: every document is checked first, and then all are committed together."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import fields, replace

from tidelog.services.registry import checks, deleting, deployments
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.base import Instant, Labels, Ref, Resource, Target, derive_uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.resources import NamespaceSpec
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.registry import Created, Labelled, Updated
from tidelog.shared.model.events.sizes import SizeApplied
from tidelog.shared.model.log.answers import Answer, Refused, Remark, Result
from tidelog.shared.model.log.inputs import Apply, Delete, Document
from tidelog.shared.model.workloads.deployment import Deployment, DeploymentSpec
from tidelog.shared.model.workloads.group import Resize, Workload, WorkloadSpec
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision
from tidelog.shared.rules.scaling_warnings import advise


def apply(world: World, command: Apply, now: Instant) -> Decision:
    command = replace(command, documents=deployments.complete(world, command.documents, now))
    plan = Plan(world, command.documents, now)

    def remarks(check: Callable[[Plan, Document], Iterator[Finding]]) -> tuple[Remark, ...]:
        return tuple(
            Remark(message, index, field)
            for index, document in enumerate(command.documents)
            for field, message in check(plan, document)
        )

    if command.amend and (stale := remarks(partial(_changed_since, command.after))):
        raise Refused(*stale)
    if errors := remarks(checks.errors) + (remarks(_already_there) if command.only_create else ()):
        raise Refused(*errors)
    if errors := remarks(partial(checks.stack_errors, command.stack)):
        raise Refused(*errors)
    if objections := list(deleting.in_use(world, plan.leaving, plan.updated)):
        raise Refused(*objections)
    removal = Delete((), id=command.id, who=command.who)
    events, removed = deleting.remove(world, plan.leaving, removal, plan.updated)
    events += _new_namespaces(plan, command)
    results = []
    for index, document in enumerate(command.documents):
        if old := plan.existing(document):
            changes, note = _update(plan, old, document, command)
            events += changes
            results.append(Result(old.ref, "configured" if changes else "unchanged", note))
        else:
            events.append(_create(document, derive_uid(command.id, index), command.who))
            results.append(Result(events[-1].resource, "created"))
    answer = Answer(
        (*results, *removed), remarks(checks.warnings) + advise(command.documents, world)
    )
    return Decision([] if command.dry_run else events, answer=answer)


def _already_there(plan: Plan, document: Document) -> Iterator[Finding]:
    if old := plan.existing(document):
        yield "metadata.name", f"{old.ref} already exists"


def _changed_since(position: int, plan: Plan, document: Document) -> Iterator[Finding]:
    old = plan.existing(document)
    if not old or max(old.applied, old.labelled_by or old.applied).position > position:
        yield "", f"{document.kind}/{document.name} has changed since it was read. Try again"


def _new_namespaces(plan: Plan, command: Apply) -> Iterator[Created]:
    """A namespace comes to be by being used."""
    for name in sorted({document.namespace for document in command.documents} - {""}):
        if not plan.has("", Target("Namespace", name)):
            document = Document("Namespace", "", name, NamespaceSpec())
            yield _create(document, derive_uid(command.id, name), command.who)


def _create(document: Document, uid: str, who: str) -> Created:
    ref = Ref(document.kind, document.namespace, document.name, uid)
    return Created(document.spec, document.labels, document.annotations, resource=ref, cause=who)


def _update(
    plan: Plan, old: Resource, document: Document, command: Apply
) -> tuple[list[AnyEvent], str]:
    events: list[AnyEvent] = []
    spec, note, who = document.spec, "", command.who
    changed = tuple(
        field.encode_name
        for field in fields(spec)
        if getattr(spec, field.name) != getattr(old.spec, field.name)
    )
    # Only a pod's labels can differ by now, and those are set below.
    if changed and not isinstance(old, Pod):
        events.append(Updated(spec, changed, resource=old.ref, cause=who))
    spared = () if command.amend else old.keys_by_hand
    labels = _edits(old.labels, document.labels, spared)
    annotations = _edits(old.annotations, document.annotations, spared)
    if labels or annotations:
        events.append(Labelled(labels, annotations, command.amend, resource=old.ref, cause=who))
    if isinstance(old, Workload) and isinstance(spec, WorkloadSpec) and not command.amend:
        resize, note = _resize(plan, old, spec)
        if resize.of(old.requested_size) != old.requested_size:
            events.append(SizeApplied(resize, resource=old.ref, cause=who))
    if isinstance(old, Deployment) and isinstance(spec, DeploymentSpec):
        events += deployments.followers(plan, old, spec, who)
        note = "; ".join(filter(None, (note, deployments.remark(plan, old, spec))))
    return events, note


def _resize(plan: Plan, old: Workload, spec: WorkloadSpec) -> tuple[Resize, str]:
    """What the file may still set, and a note on what it may not."""
    live, resize, why = old.requested_size, spec.size, "the file gives none"
    if plan.is_scheduled(old):
        resize, why = resize.changed_bounds(old.spec.size, live), "a schedule scales it"
    elif plan.is_autoscaled(old) and resize.desired is not None:
        resize, why = replace(resize, desired=None), "a policy scales it"
    new, given, kept = resize.of(live), spec.first_size, []
    if new.desired == live.desired != given.desired:
        kept.append(f"count of {new.desired}")
    if (new.minimum, new.maximum) != (given.minimum, given.maximum):
        kept.append(f"bounds of {new.minimum} to {new.maximum}")
    return resize, f"keeps its live {' and '.join(kept)}, as {why}" if kept else ""


def _edits(old: Labels, new: Labels, by_hand: tuple[str, ...]) -> dict[str, str | None]:
    """As with kubectl, what the file no longer gives is removed, unless a command had set it."""
    keys = (key for key in old | new if key in new or key not in by_hand)
    return {key: new.get(key) for key in keys if old.get(key) != new.get(key)}
