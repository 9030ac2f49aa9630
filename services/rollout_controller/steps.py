"""Advancing a rollout from one step to the next, and aborting it."""

from tidelog.shared.model.base import Cause, Instant
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.progress import (
    Aborted,
    PauseChanged,
    RolledOut,
    StepFinished,
)
from tidelog.shared.rules.rollout_state import Family


def advance(family: Family, *, reached: bool) -> list[AnyEvent]:
    """`reached` is whether the pods and the traffic match the current step."""
    deployment, step, cause = family.deployment, family.step, family.progress.by
    if not family.under_way or family.spec.paused or family.inconclusive or family.unproven:
        return []
    if step and step.pause:
        ends = pause_ends(family)
        return [finish_step(family, cause)] if ends is not None and ends <= family.now else []
    if step and step.analysis:
        run = family.runs.get(family.run_key(family.step_index))
        return [finish_step(family, run.because)] if run and run.phase == "Successful" else []
    needs_no_pods = step and step.set_header_route
    if not (reached or needs_no_pods) or (family.candidate and family.missing_services):
        return []
    if step:
        return [finish_step(family, cause)]
    return [RolledOut(deployment.revision, resource=deployment.ref, cause=cause)]


def pause_ends(family: Family) -> Instant | None:
    """None unless the current step is a pause with a duration."""
    pause = family.step.pause if family.step else None
    if pause is None or pause.duration is None:
        return None
    return family.progress.since + pause.duration


def record_pause(family: Family) -> list[AnyEvent]:
    deployment, paused = family.deployment, bool(family.spec.paused)
    if not family.under_way or paused == family.progress.paused:
        return []
    number, cause = deployment.revision, deployment.applied
    return [PauseChanged(paused, revision=number, resource=deployment.ref, cause=cause)]


def abort_events(family: Family, reason: str, cause: Cause) -> list[AnyEvent]:
    """No events, unless there is both a new version and a stable one to go back to."""
    if not (family.candidate and family.stable):
        return []
    deployment, stable = family.deployment, family.stable.revision.number
    number = deployment.revision
    return [Aborted(stable, reason, revision=number, resource=deployment.ref, cause=cause)]


def finish_step(family: Family, cause: Cause, *, promoted: bool = False) -> StepFinished:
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
