"""Applies the stage that the rollout controller has started, or puts back the last good release."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tidelog.services.registry import apply
from tidelog.services.registry.plan import Plan
from tidelog.services.registry.releases.checks import checked_plan
from tidelog.services.registry.releases.stages import runs_once
from tidelog.shared.model.base import Instant, Ref, Resource, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import CLAIM
from tidelog.shared.model.config.release import Release
from tidelog.shared.model.config.stack import Member, Stack, StackSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.registry import Deleted, Updated
from tidelog.shared.model.events.releases import ReleaseReverted, StageApplied
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import Apply
from tidelog.shared.model.workloads.job import Job, JobSpec
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision
from tidelog.shared.rules.documents import find_live, key_of
from tidelog.shared.rules.releases import hooks
from tidelog.shared.rules.releases.history import baseline, has_way_back


def to_reconcile(_: World, resource: Resource) -> Iterator[Uid]:
    if isinstance(resource, Release):
        yield resource.uid


def reconcile(world: World, uid: Uid, now: Instant) -> Decision:
    if (release := world.get(Release, uid)) is None:
        return Decision()
    stack = world.get(Stack, release.owner.uid) if release.owner else None
    if stack is None:
        return Decision([Deleted(resource=release.ref, cause=release.because)])
    if not release.awaits_registry:
        return Decision()
    step = f"{release.uid}-{release.phase}-{release.stage}"
    command = Apply((), stack=stack.name, id=step, who=release.spec.who)
    done: AnyEvent
    if release.phase == "RollingBack":
        events = _revert(world, release, stack, command, now)
        done = ReleaseReverted(stack=stack.ref, resource=release.ref, cause="")
    else:
        done = StageApplied(release.stage, stack=stack.ref, resource=release.ref, cause="")
        try:
            events, hook = _apply_stage(world, release, stack, command, now)
            done = replace(done, hook=hook)
        except Refused as refusal:
            events, done = [], replace(done, refusal=refusal.answer.errors[0].message)
    return Decision([replace(each, cause=release.because) for each in (*events, done)])


def _apply_stage(
    world: World, release: Release, stack: Stack, command: Apply, now: Instant
) -> tuple[list[AnyEvent], Ref | None]:
    """The whole release is checked again, as other commands may have come since it was recorded."""
    spec, stage = release.spec, release.spec.stages[release.stage]
    plan = checked_plan(world, spec.documents, command, now, is_rollback=bool(spec.rollback_to))
    if stage.purpose == "Finish":
        lasting = [each for each in plan.documents if not runs_once(each)]
        return [*apply.prune(plan, command)[0], *apply.write(plan, lasting, command)[0]], None
    documents = [plan.documents[index] for index in stage.documents]
    documents = [each for each in documents if not hooks.is_for_another_time(each)]
    events = _add_members(release, stack, documents)
    if stage.purpose != "Hook":
        return [*events, *apply.write(plan, documents, command)[0]], None
    [hook] = documents
    events += _remove_last_run(world, hook)
    created, [result] = apply.write(plan, [_keeping_its_pods(hook)], command)
    return [*events, *created], result.resource


def _add_members(release: Release, stack: Stack, documents: Sequence[Document]) -> list[AnyEvent]:
    """Whatever a release has made belongs to the stack, so it can be pruned or deleted with it."""
    added = _members(release, documents, besides=stack.spec)
    spec = replace(stack.spec, resources=stack.spec.resources + added)
    return [Updated(spec, ("resources",), resource=stack.ref, cause="")] if added else []


def _members(
    release: Release, documents: Sequence[Document], besides: StackSpec
) -> tuple[Member, ...]:
    own = next(each.spec for each in release.spec.documents if isinstance(each.spec, StackSpec))
    keys = set(map(key_of, documents)) - besides.keys
    return tuple(each for each in own.resources if (each.kind, each.name, each.target) in keys)


def _remove_last_run(world: World, hook: Document) -> list[AnyEvent]:
    """The controller waits for the stack's own hooks. This catches a Job that `apply` started."""
    job = find_live(world, hook)
    is_running = isinstance(job, Job) and job.outcome is None and job.started is not None
    if is_running or any(
        pod.runs_a_job and pod.owner and pod.owner.name == hook.name and not pod.finished
        for pod in world.all(Pod)
        if pod.namespace == hook.namespace
    ):
        raise Refused(f"Job/{hook.name} is still running. Deploy again once it has ended")
    return [Deleted(resource=job.ref, cause="")] if job else []


def _keeping_its_pods(hook: Document) -> Document:
    """With OnFailure or a TTL, the pod whose output explains a failure would be removed."""
    assert isinstance(hook.spec, JobSpec)
    template = hook.spec.template
    template = replace(template, spec=replace(template.spec, restart_policy="Never"))
    spec = replace(hook.spec, template=template, ttl_seconds_after_finished=None)
    return replace(hook, spec=spec)


def _revert(
    world: World, release: Release, stack: Stack, command: Apply, now: Instant
) -> list[AnyEvent]:
    """Nothing is checked: these specs have passed before, and a rollback must not be refused."""
    events: list[AnyEvent] = [
        Updated(replace(job.spec, suspend=True), ("suspend",), resource=job.ref, cause="")
        for ref in release.hooks
        if (job := world.get(Job, ref.uid)) and job.outcome is None
    ]
    before = baseline(world, release)
    if has_way_back(before):
        own = before.get(key_of(stack)) or Document(
            "Stack", stack.namespace, stack.name, StackSpec()
        )
        assert isinstance(own.spec, StackSpec)
        # The hooks that have run stay, for their output.
        names = {ref.name for ref in release.hooks}
        ran = [
            each for each in release.spec.documents if hooks.is_hook(each) and each.name in names
        ]
        members = own.spec.resources + _members(release, ran, besides=own.spec)
        before[key_of(stack)] = replace(own, spec=replace(own.spec, resources=members))
        before |= {key_of(each): each for each in ran}
    else:
        before.pop(key_of(stack), None)
    plan = apply.complete(Plan(world, tuple(before.values()), now, runs_once))
    restored = [each for each in plan.documents if not runs_once(each) and each.kind != CLAIM]
    return [*events, *apply.prune(plan, command)[0], *apply.write(plan, restored, command)[0]]
