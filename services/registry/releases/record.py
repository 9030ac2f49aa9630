"""`deploy` and `rollback`: check every document, and record a release for the controller to run."""

from collections.abc import Sequence

from msgspec.structs import replace

from tidelog.services.registry import apply, pinning, stack_members
from tidelog.services.registry.plan import Plan
from tidelog.services.registry.releases.changes import changes
from tidelog.services.registry.releases.checks import checked_plan
from tidelog.services.registry.releases.stages import RUN_ONCE, plan_stages
from tidelog.shared.model.base import Instant, Ref, Resource, Target, derive_uid
from tidelog.shared.model.config.release import Change, Release, ReleaseSpec, release_name
from tidelog.shared.model.config.stack import Stack, StackSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.registry import Deleted
from tidelog.shared.model.events.releases import ReleaseRecorded
from tidelog.shared.model.log.answers import Answer, Refused, Remark, Result
from tidelog.shared.model.log.inputs import Apply, Deploy, Rollback
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, subject
from tidelog.shared.rules.documents import Key, find_live, key_of
from tidelog.shared.rules.releases import hooks
from tidelog.shared.rules.releases.history import last_good, releases_of, rollback_target

RELEASES_KEPT = 10
GOOD_RELEASES_KEPT = 5
"""So that a run of failures cannot push out every release that `rollback` could go to."""


def deploy(world: World, command: Deploy, now: Instant) -> Decision:
    stacks = [each for each in command.documents if each.kind == "Stack"]
    if len(stacks) != 1:
        raise Refused(f"a release is of one stack, and the files make {len(stacks)}")
    for index, each in enumerate(command.documents):
        if each.namespace not in {"", stacks[0].namespace}:
            problem = f"the stack is in {stacks[0].namespace}. Apply this by itself"
            raise Refused(Remark(problem, index, "metadata.namespace"))
    plan = Plan(world, command.documents, now, is_fresh=hooks.is_hook)
    documents = tuple(pinning.pin(plan, each) for each in command.documents)
    return _record(world, documents, command, now)


def rollback(world: World, command: Rollback, now: Instant) -> Decision:
    stack = subject(world, Stack, command.resource)
    target = rollback_target(releases_of(world, stack), command.to)
    try:
        return _record(world, target.spec.documents, command, now, target.number)
    except Refused as refusal:
        errors = (f"release {target.number}: {each.message}" for each in refusal.answer.errors)
        raise Refused(*errors) from None


def _record(
    world: World,
    documents: tuple[Document, ...],
    command: Deploy | Rollback,
    now: Instant,
    rollback_to: int | None = None,
) -> Decision:
    own = next(each for each in documents if each.kind == "Stack")
    as_apply = Apply((), stack=own.name, id=command.id, who=command.who)
    plan = checked_plan(world, documents, as_apply, now, is_rollback=bool(rollback_to))
    warnings = apply.warnings(plan) + _skipped_hooks(documents)
    stack = world.find(Stack, own.namespace, Target("Stack", own.name))
    releases = releases_of(world, stack) if stack else []
    latest, good = releases[-1] if releases else None, last_good(releases)
    drift = _drift(plan, as_apply) if good and latest and latest.finished else ()
    if latest and _is_same(latest.spec.documents, documents) and not (latest.failure or drift):
        return Decision(answer=Answer((Result(latest.ref, "unchanged"),), warnings))

    adopted = _adopted(world, stack, releases, documents)
    before = {key_of(each): each for each in (*adopted, *(good.spec.documents if good else ()))}
    differences = changes(before, documents, command.changed_keys)
    listed = {each.resource for each in differences}
    is_new = not (rollback_to or (good and _is_same(good.spec.documents, documents)))
    due = [
        index
        for index, each in enumerate(documents)
        if is_new and hooks.is_hook(each) and hooks.is_due(each, first=good is None)
    ]
    spec = ReleaseSpec(
        own.name,
        latest.number + 1 if latest else 1,
        command.author,
        documents,
        plan_stages(documents, before.keys(), due, is_rollback=bool(rollback_to)),
        differences + tuple(each for each in drift if each.resource not in listed),
        adopted,
        rollback_to,
        command.timeout,
    )
    events, owner = ([], stack.ref) if stack else _create_stack(plan, own, as_apply)
    name, uid = release_name(own.name, spec.number), derive_uid(command.id, "release")
    ref = Ref("Release", own.namespace, name, uid)
    events.append(ReleaseRecorded(spec, stack=owner, resource=ref, cause=command.who))
    events += (Deleted(resource=each.ref, cause=command.who) for each in _too_old(releases))
    results = (
        Result(
            Ref(each.resource.kind, own.namespace, each.resource.name, ""), each.verb, each.detail
        )
        for each in spec.changes
    )
    note = f"goes back to release {rollback_to}" if rollback_to else ""
    answer = Answer((Result(ref, "created", note), *results), warnings)
    return Decision([] if command.dry_run else events, answer=answer)


def _is_same(first: Sequence[Document], second: Sequence[Document]) -> bool:
    """The order of the files makes no difference."""

    def comparable(documents: Sequence[Document]) -> dict[Key, object]:
        return {
            key_of(each): replace(each.spec, resources=())
            if isinstance(each.spec, StackSpec)
            else each
            for each in documents
        }

    return comparable(first) == comparable(second)


def _drift(plan: Plan, command: Apply) -> tuple[Change, ...]:
    """What applying the documents would change, such as an image that was set by hand."""
    lasting = [each for each in plan.documents if each.kind not in {*RUN_ONCE, "Stack"}]
    _, results = apply.write(plan, lasting, command)
    return tuple(
        Change(Target(each.resource.kind, each.resource.name), "configured", "reset to the files")
        for each in results
        if each.verb != "unchanged"
    )


def _skipped_hooks(documents: Sequence[Document]) -> tuple[Remark, ...]:
    message = "it is not run: only the hooks PreSync, pre-install and pre-upgrade are"
    skipped = (i for i, each in enumerate(documents) if hooks.is_for_another_time(each))
    return tuple(Remark(message, index, "metadata.annotations") for index in skipped)


def _adopted(
    world: World, stack: Stack | None, releases: list[Release], documents: Sequence[Document]
) -> tuple[Document, ...]:
    """What `apply` has made, and no good release has taken over yet."""
    latest, good = releases[-1] if releases else None, last_good(releases)
    earlier = {key_of(each): each for each in latest.spec.adopted} if latest else {}
    members = stack.spec.keys if stack else set()
    live = [each for document in documents if (each := find_live(world, document))]
    live += stack_members.deleted_with(world, stack) if stack else []

    def is_adopted(resource: Resource) -> bool:
        if resource is stack or key_of(resource) in members:
            return latest is None or (good is None and key_of(resource) in earlier)
        return resource.kind != "Namespace"

    found = {
        key_of(each): Document(
            each.kind, each.namespace, each.name, each.spec, each.labels, each.annotations
        )
        for each in live
        if is_adopted(each)
    }
    # A release that is being overtaken may have changed them already.
    return tuple((found | earlier if latest and not latest.finished else found).values())


def _create_stack(plan: Plan, own: Document, command: Apply) -> tuple[list[AnyEvent], Ref]:
    """It starts empty. Each stage adds its members."""
    documents = (replace(own, spec=StackSpec()),)
    alone = Plan(plan.world, documents, plan.now)
    events, [stack] = apply.write(alone, documents, command)
    return [*apply.new_namespaces(alone, command), *events], stack.resource


def _too_old(releases: list[Release]) -> list[Release]:
    good = [each.number for each in releases if each.phase == "Succeeded"][-GOOD_RELEASES_KEPT:]
    older = releases[: max(0, len(releases) + 1 - RELEASES_KEPT)]
    return [each for each in older if each.finished and each.number not in good]
