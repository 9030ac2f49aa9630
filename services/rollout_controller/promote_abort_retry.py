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
from tidelog.shared.rules.rollout_state import RolloutState


def promote(world: World, command: Promote, now: Instant) -> Decision:
    rollout = _require_current(world, command.resource, now)
    ref, number, step = rollout.deployment.ref, rollout.deployment.revision, rollout.step
    if ref.kind != "Rollout":
        raise Refused(f"{ref} has no steps. Only a Rollout can be promoted")
    if command.full and (
        rollout.aborted or (rollout.candidate and not rollout.progress.skip_steps)
    ):
        skipped = StepsSkipped("Promoted", revision=number, resource=ref, cause=command.who)
        return done(ref, "fully promoted", [skipped])
    if rollout.aborted:
        raise Refused(f"{ref} is aborted. Use `rollout retry`, or `rollout promote --full`")
    is_waiting = rollout.inconclusive or (step and step.pause)
    # Only a canary can skip a step. Blue/green would switch traffic to pods that are not ready.
    can_skip = step and not rollout.spec.paused and not isinstance(rollout.strategy, BlueGreen)
    if is_waiting or can_skip:
        return done(ref, "promoted", [finish_step(rollout, command.who, promoted=True)])
    return done(ref, "unchanged", [], "it is not waiting to be promoted")


def abort(world: World, command: Abort, now: Instant) -> Decision:
    rollout = RolloutState(world, subject(world, Deployment, command.resource), now)
    ref = rollout.deployment.ref
    # A paused Rollout does not start a newer change, and its canary still has traffic. So it
    # can be aborted even if such a change is waiting.
    if not (ref.kind == "Rollout" and rollout.spec.paused):
        rollout = _require_current(world, ref, now)
    if rollout.aborted:
        return done(ref, "unchanged", [], "it is aborted already")
    if rollout.stable is None:
        raise Refused(f"{ref} has no earlier version to go back to. Apply one that works")
    if rollout.candidate is None:
        raise Refused(f"{ref} has no rollout in progress. To go back, use `rollout undo`")
    reason = f"{command.author}{',' if command.claimed else ''} asked for that"
    return done(ref, "aborted", abort_events(rollout, reason, command.who))


def retry(world: World, command: Retry, now: Instant) -> Decision:
    rollout = _require_current(world, command.resource, now)
    ref, number = rollout.deployment.ref, rollout.deployment.revision
    if not rollout.aborted:
        return done(ref, "unchanged", [], "it is not aborted")
    plan_hash, cause = rollout.spec.plan_hash, command.who
    again = StartedOver(plan_hash, retried=True, revision=number, resource=ref, cause=cause)
    return done(ref, "retried", [again])


def _require_current(world: World, ref: Ref, now: Instant) -> RolloutState:
    """Refuse until the last applied change has started, so a command never hits the one before."""
    rollout = RolloutState(world, subject(world, Deployment, ref), now)
    if not rollout.is_current:
        advice = "Resume it first" if rollout.spec.paused else "Try again in a moment"
        raise Refused(f"{ref} has not started rolling out its latest change. {advice}")
    return rollout
