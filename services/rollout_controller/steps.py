"""Advancing a rollout from one step to the next, and aborting it."""

from tidelog.shared.model.base import Cause, Instant
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.progress import (
    Aborted,
    PauseChanged,
    RolledOut,
    StepFinished,
)
from tidelog.shared.rules.rollout_state import RolloutState


def advance(rollout: RolloutState, *, reached: bool) -> list[AnyEvent]:
    """`reached` is whether the pods and the traffic match the current step."""
    deployment, step, cause = rollout.deployment, rollout.step, rollout.progress.by
    awaits_person = rollout.spec.paused or rollout.inconclusive
    awaits_evidence = (
        rollout.pending_analysis
        or rollout.waits_for_traffic
        or (rollout.idle and not rollout.proven)
    )
    if not rollout.under_way or awaits_person or awaits_evidence:
        return []
    if step and step.pause:
        ends = pause_ends(rollout)
        return [finish_step(rollout, cause)] if ends is not None and ends <= rollout.now else []
    if step and step.analysis:
        run = rollout.runs.get(rollout.run_key(rollout.step_index))
        return [finish_step(rollout, run.because)] if run and run.phase == "Successful" else []
    needs_no_pods = step and step.set_weight is None and not step.set_canary_scale
    if not (reached or needs_no_pods) or (rollout.candidate and rollout.missing_services):
        return []
    if step:
        return [finish_step(rollout, cause)]
    idle = bool(rollout.idle)
    return [RolledOut(deployment.revision, idle, resource=deployment.ref, cause=cause)]


def pause_ends(rollout: RolloutState) -> Instant | None:
    """None unless the current step is a pause with a duration, and the workload has replicas."""
    pause = rollout.step.pause if rollout.step else None
    if pause is None or pause.duration is None or rollout.idle:
        return None
    return rollout.progress.since + pause.duration


def record_pause(rollout: RolloutState) -> list[AnyEvent]:
    deployment, paused = rollout.deployment, bool(rollout.spec.paused)
    if not rollout.under_way or paused == rollout.progress.paused:
        return []
    number, cause = deployment.revision, deployment.applied
    return [PauseChanged(paused, revision=number, resource=deployment.ref, cause=cause)]


def abort_events(rollout: RolloutState, reason: str, cause: Cause) -> list[AnyEvent]:
    """No events, unless there is both a new version and a stable one to go back to."""
    if not (rollout.candidate and rollout.stable):
        return []
    deployment, stable = rollout.deployment, rollout.stable.revision.number
    number = deployment.revision
    return [Aborted(stable, reason, revision=number, resource=deployment.ref, cause=cause)]


def finish_step(rollout: RolloutState, cause: Cause, *, promoted: bool = False) -> StepFinished:
    return StepFinished(
        rollout.step_index,
        len(rollout.steps),
        rollout.strategy.out_of,
        rollout.step,
        promoted,
        overruled=rollout.inconclusive.ref if rollout.inconclusive else None,
        revision=rollout.deployment.revision,
        resource=rollout.deployment.ref,
        cause=cause,
    )
