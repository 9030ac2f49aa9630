"""The commands `rollout promote`, `rollout abort` and `rollout retry`."""

from tidelog.services.rollout_controller.steps import abort_events, finish_step
from tidelog.shared.model.base import Instant, Ref
from tidelog.shared.model.events.progress import (
    StartedOver,
    StepsSkipped,
)
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import Abort, Promote, Retry
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.strategies import BlueGreen
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, done, subject
from tidelog.shared.rules.rollout_state import Family


def promote(world: World, command: Promote, now: Instant) -> Decision:
    family = _require_current(world, command.resource, now)
    ref, number, step = family.deployment.ref, family.deployment.revision, family.step
    if ref.kind != "Rollout":
        raise Refused(f"{ref} has no steps. Only a Rollout can be promoted")
    if command.full and (family.aborted or (family.candidate and not family.progress.hurried)):
        skipped = StepsSkipped("Promoted", revision=number, resource=ref, cause=command.who)
        return done(ref, "fully promoted", [skipped])
    if family.aborted:
        raise Refused(f"{ref} is aborted. Use `rollout retry`, or `rollout promote --full`")
    is_waiting = family.inconclusive or (step and step.pause)
    # Only a canary can skip a step. Blue/green would switch traffic to pods that are not ready.
    can_skip = step and not family.spec.paused and not isinstance(family.strategy, BlueGreen)
    if is_waiting or can_skip:
        return done(ref, "promoted", [finish_step(family, command.who, promoted=True)])
    return done(ref, "unchanged", [], "it is not waiting to be promoted")


def abort(world: World, command: Abort, now: Instant) -> Decision:
    family = Family(world, subject(world, Deployment, command.resource), now)
    ref = family.deployment.ref
    # A paused Rollout does not start a newer change, and its canary still has traffic. So it
    # can be aborted even if such a change is waiting.
    if not (ref.kind == "Rollout" and family.spec.paused):
        family = _require_current(world, ref, now)
    if family.aborted:
        return done(ref, "unchanged", [], "it is aborted already")
    if family.stable is None:
        raise Refused(f"{ref} has no earlier version to go back to. Apply one that works")
    if family.candidate is None:
        raise Refused(f"{ref} has no rollout in progress. To go back, use `rollout undo`")
    return done(ref, "aborted", abort_events(family, f"{command.who} asked for that", command.who))


def retry(world: World, command: Retry, now: Instant) -> Decision:
    family = _require_current(world, command.resource, now)
    ref, number = family.deployment.ref, family.deployment.revision
    if not family.aborted:
        return done(ref, "unchanged", [], "it is not aborted")
    course, cause = family.spec.course, command.who
    again = StartedOver(course, retried=True, revision=number, resource=ref, cause=cause)
    return done(ref, "retried", [again])


def _require_current(world: World, ref: Ref, now: Instant) -> Family:
    """Refuse until the last applied change has started, so a command never hits the one before."""
    family = Family(world, subject(world, Deployment, ref), now)
    if not family.is_current:
        advice = "Resume it first" if family.spec.paused else "Try again in a moment"
        raise Refused(f"{ref} has not started rolling out its latest change. {advice}")
    return family
