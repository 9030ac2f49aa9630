"""From one step to the next: by itself, or because somebody says so."""

from tidelog.shared.model.base import Cause, Instant, Ref
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.progress import (
    Aborted,
    PauseChanged,
    RolledOut,
    StartedOver,
    StepFinished,
    StepsSkipped,
)
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import Abort, Promote, Retry
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.strategies import BlueGreen
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, done, subject
from tidelog.shared.rules.rollout_state import Family


def advance(family: Family, *, arrived: bool) -> list[AnyEvent]:
    """`arrived` says that the pods and the traffic are as the step asks."""
    deployment, step, cause = family.deployment, family.step, family.progress.by
    if not family.under_way or family.spec.paused or family.inconclusive or family.unproven:
        return []
    if step and step.pause:
        ends = pause_ends(family)
        return [_finish(family, cause)] if ends is not None and ends <= family.now else []
    if step and step.analysis:
        run = family.runs.get(family.run_key(family.step_index))
        return [_finish(family, run.because)] if run and run.phase == "Successful" else []
    at_once = step and step.set_header_route
    if not (arrived or at_once) or (family.candidate and family.missing_services):
        return []
    if step:
        return [_finish(family, cause)]
    return [RolledOut(deployment.revision, resource=deployment.ref, cause=cause)]


def pause_ends(family: Family) -> Instant | None:
    length = family.step.pause.duration if family.step and family.step.pause else None
    return None if length is None else family.progress.since + length


def note_pause(family: Family) -> list[AnyEvent]:
    deployment, paused = family.deployment, bool(family.spec.paused)
    if not family.under_way or paused == family.progress.paused:
        return []
    number, cause = deployment.revision, deployment.applied
    return [PauseChanged(paused, revision=number, resource=deployment.ref, cause=cause)]


def promote(world: World, command: Promote, now: Instant) -> Decision:
    family = _started(world, command.resource, now)
    ref, number, step = family.deployment.ref, family.deployment.revision, family.step
    if ref.kind != "Rollout":
        raise Refused(f"{ref} has no steps to be promoted past. Only a Rollout has")
    if command.full and (family.aborted or (family.candidate and not family.progress.hurried)):
        skipped = StepsSkipped("Promoted", revision=number, resource=ref, cause=command.who)
        return done(ref, "fully promoted", [skipped])
    if family.aborted:
        raise Refused(f"{ref} is aborted. Use `rollout retry`, or `rollout promote --full`")
    waits = family.inconclusive or (step and step.pause)
    # Skipping a step is for a canary. Blue/green would switch to pods that are not there yet.
    skips = step and not family.spec.paused and not isinstance(family.strategy, BlueGreen)
    if waits or skips:
        return done(ref, "promoted", [_finish(family, command.who, promoted=True)])
    return done(ref, "unchanged", [], "it is not waiting to be promoted")


def abort(world: World, command: Abort, now: Instant) -> Decision:
    family = Family(world, subject(world, Deployment, command.resource), now)
    ref = family.deployment.ref
    # A paused Rollout starts no change, and its candidate has users whatever waits behind it.
    if not (ref.kind == "Rollout" and family.spec.paused):
        family = _started(world, ref, now)
    if family.aborted:
        return done(ref, "unchanged", [], "it is aborted already")
    if family.stable is None:
        raise Refused(f"{ref} has no earlier version to go back to. Apply one that works")
    if family.candidate is None:
        raise Refused(f"{ref} has no new version under way. To go back, use `rollout undo`")
    return done(ref, "aborted", aborting(family, f"{command.who} asked for that", command.who))


def retry(world: World, command: Retry, now: Instant) -> Decision:
    family = _started(world, command.resource, now)
    ref, number = family.deployment.ref, family.deployment.revision
    if not family.aborted:
        return done(ref, "unchanged", [], "it is not aborted")
    course, cause = family.spec.course, command.who
    again = StartedOver(course, retried=True, revision=number, resource=ref, cause=cause)
    return done(ref, "retried", [again])


def aborting(family: Family, reason: str, cause: Cause) -> list[AnyEvent]:
    """There is nothing to do where there is no version to go back to."""
    if not (family.candidate and family.stable):
        return []
    deployment, stable = family.deployment, family.stable.revision.number
    number = deployment.revision
    return [Aborted(stable, reason, revision=number, resource=deployment.ref, cause=cause)]


def _finish(family: Family, cause: Cause, *, promoted: bool = False) -> StepFinished:
    return StepFinished(
        family.step_index,
        len(family.steps),
        family.strategy.out_of,
        family.step,
        promoted,
        overruled=family.inconclusive.ref if family.inconclusive else None,
        revision=family.deployment.revision,
        resource=family.deployment.ref,
        cause=cause,
    )


def _started(world: World, ref: Ref, now: Instant) -> Family:
    """A command is about the revision that the user last applied, and never the one before."""
    family = Family(world, subject(world, Deployment, ref), now)
    if not family.is_current:
        advice = "Resume it first" if family.spec.paused else "Try again in a moment"
        raise Refused(f"{ref} has yet to start on its latest change. {advice}")
    return family
