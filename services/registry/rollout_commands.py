"""`rollout pause`, `resume`, `undo` and `restart`, and `set image`.

Each only edits the spec of a workload. The rollout controller does the rest.
"""

from collections.abc import Collection

from msgspec.structs import replace

from tidelog.services.registry.kinds.deployment import update_referring_rollouts, with_restarted_at
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.registry import Labelled, Updated
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import Pause, Restart, SetImage, Undo
from tidelog.shared.model.workloads.deployment import CHANGE_CAUSE, Deployment
from tidelog.shared.model.workloads.stateful_set import StatefulSet
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, done, subject
from tidelog.shared.rules.pinning import image_pins, with_images
from tidelog.shared.rules.rollout_state import RolloutState


def pause(world: World, command: Pause) -> Decision:
    if world.get(StatefulSet, command.resource.uid):
        raise Refused(f"{command.resource} has no pause. Use its updateStrategy's partition")
    deployment = subject(world, Deployment, command.resource)
    ref, paused = deployment.ref, command.paused
    if bool(deployment.spec.paused) == paused:
        return done(ref, "unchanged", [], "it is paused already" if paused else "it is not paused")
    spec = replace(deployment.spec, paused=paused or None, paused_by_command=paused)
    updated = Updated(spec, ("paused",), resource=ref, cause=command.who)
    return done(ref, "paused" if paused else "resumed", [updated])


def undo(world: World, command: Undo, now: Instant) -> Decision:
    if stateful_set := world.get(StatefulSet, command.resource.uid):
        return _undo_stateful_set(world, stateful_set, command)
    deployment = _refuse_if_paused(subject(world, Deployment, command.resource))
    rollout, ref = RolloutState(world, deployment, now), deployment.ref
    by_number = {v.revision.number: v for v in rollout.versions if v.revision.number}
    earlier = [number for number, version in by_number.items() if version is not rollout.wanted]
    worked = [number for number in earlier if by_number[number].was_rolled_out]
    number = command.to_revision or max(worked, default=0)
    if earlier and not number:
        raise Refused(
            f"{ref} has no earlier revision that was rolled out. To go back to one that was "
            f"aborted or never finished, give --to-revision: {', '.join(map(str, sorted(earlier)))}"
        )
    _refuse_unless_kept(command, number, by_number)
    version = by_number[number]
    if version is rollout.wanted:
        return done(ref, "unchanged", [], f"it already has the template of revision {number}")
    template = version.group.spec.template
    assert template
    labels = {k: v for k, v in template.metadata.labels.items() if k != deployment.hash_label}
    template = replace(template, metadata=replace(template.metadata, labels=labels))
    events = _set_template(world, deployment, template, command.who)
    events += _set_change_cause(deployment, version.revision.change_cause, command.who)
    still_paused = ", but it stays paused until `rollout resume`" if deployment.spec.paused else ""
    return done(ref, "rolled back", events, f"to the template of revision {number}{still_paused}")


def _undo_stateful_set(world: World, stateful_set: StatefulSet, command: Undo) -> Decision:
    ref, by_number = stateful_set.ref, {each.number: each for each in stateful_set.revisions}
    earlier = stateful_set.revisions[:-1]
    # During an update, going back means to the revision that is known to work.
    stable = [each for each in earlier if each.hash == stateful_set.rolled_out]
    number = command.to_revision or max((each.number for each in stable or earlier), default=0)
    _refuse_unless_kept(command, number, by_number)
    revision = by_number[number]
    if revision is stateful_set.latest:
        return done(ref, "unchanged", [], f"it already has the template of revision {number}")
    events = _set_template(world, stateful_set, revision.template, command.who)
    events += _set_change_cause(stateful_set, revision.change_cause, command.who)
    return done(ref, "rolled back", events, f"to the template of revision {number}")


def _refuse_unless_kept(command: Undo, number: int, kept: Collection[int]) -> None:
    if not number:
        raise Refused(f"{command.resource} has no earlier revision to go back to")
    if number not in kept:
        listed = ", ".join(map(str, sorted(kept))) or "none"
        raise Refused(f"{command.resource} has no revision {number}. Those that it keeps: {listed}")


def _set_change_cause(workload: Deployment | StatefulSet, cause: str, who: str) -> list[AnyEvent]:
    if (cause or None) == workload.annotations.get(CHANGE_CAUSE):
        return []
    return [Labelled({}, {CHANGE_CAUSE: cause or None}, resource=workload.ref, cause=who)]


def restart(world: World, command: Restart, now: Instant) -> Decision:
    """A Deployment gets an ordinary revision. A Rollout's pods are replaced in place."""
    if stateful_set := world.get(StatefulSet, command.resource.uid):
        template = with_restarted_at(stateful_set.spec.template, timestamp(now, "milliseconds"))
        events = _set_template(world, stateful_set, template, command.who)
        return done(stateful_set.ref, "restarted", events)
    deployment = _refuse_if_paused(subject(world, Deployment, command.resource))
    ref, spec = deployment.ref, deployment.spec
    if deployment.kind == "Rollout":
        spec = replace(spec, restart_at=now)
        updated = Updated(spec, ("restartAt",), resource=ref, cause=command.who)
        return done(ref, "restarted", [updated])
    if RolloutState(world, deployment, now).stays_aborted:
        raise Refused(
            f"a restart would roll out the aborted template of {ref}. First use `rollout undo`"
        )
    template = with_restarted_at(spec.template, timestamp(now, "milliseconds"))
    return done(ref, "restarted", _set_template(world, deployment, template, command.who))


def set_image(world: World, command: SetImage) -> Decision:
    stateful_set, images = world.get(StatefulSet, command.resource.uid), command.images
    deployment = stateful_set or subject(world, Deployment, command.resource)
    ref, template = deployment.ref, deployment.spec.template
    names = [each.name for each in template.spec.all_containers]
    if template.spec.driver == "process":
        raise Refused(f"{ref} runs processes, which have no image. Change its file, and apply that")
    for name, image in images.items():
        if name not in {*names, "*"}:
            raise Refused(f"{ref} has no container {name!r}. It has {', '.join(names)}")
        if not image.isprintable() or image.split() != [image]:
            raise Refused(f"{image!r} is not an image. Write one such as nginx:1.27")

    template = with_images(template, images)
    if pins := template.pins:
        resolved = image_pins(template, pins.images | command.pins)
        template = replace(template, pins=replace(pins, images=resolved))
    events = _set_template(world, deployment, template, command.who)
    return done(ref, "image updated" if events else "unchanged", events)


def _refuse_if_paused(deployment: Deployment) -> Deployment:
    if deployment.spec.paused and deployment.kind == "Deployment":
        raise Refused(f"{deployment.ref} is paused. First use `rollout resume`")
    return deployment


def _set_template(
    world: World, deployment: Deployment | StatefulSet, template: PodTemplate, who: str
) -> list[AnyEvent]:
    """If a Rollout has a workloadRef and that Deployment exists, change the template there."""
    if template == deployment.spec.template:
        return []
    if isinstance(deployment, StatefulSet):
        changed = replace(deployment.spec, template=template)
        return [Updated(changed, ("template",), resource=deployment.ref, cause=who)]
    reference = deployment.spec.workload_ref
    source = world.find(Deployment, deployment.namespace, reference.target) if reference else None
    owner = source or deployment
    spec = replace(owner.spec, template=template)
    updated = Updated(spec, ("template",), resource=owner.ref, cause=who)
    return [updated, *update_referring_rollouts(world, owner, template, who)]
