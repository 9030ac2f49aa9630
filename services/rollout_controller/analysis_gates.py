"""When a Rollout starts and stops its AnalysisRuns, and how their results affect it."""

from tidelog.services.rollout_controller import analysis
from tidelog.services.rollout_controller.steps import abort_events
from tidelog.shared.model.analysis.run import AnalysisRequest
from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.registry import Deleted
from tidelog.shared.model.workloads.strategies import BlueGreen, Canary
from tidelog.shared.rules.rollout_state import RolloutState, Version

_ROUTER_DELAY: Seconds = 1
"""The log records that a router will send traffic to a pod, but not when it has started to."""


def abort_on_failure(state: RolloutState) -> list[AnyEvent]:
    """A Failed or Error run aborts the rollout. An Inconclusive one only blocks it (steps.py).

    This applies while the Rollout is paused too, because the new version still gets traffic.
    """
    if not state.candidate:
        return []
    for run in state.current_runs:
        if run.phase in {"Failed", "Error"}:
            outcome = "failed" if run.phase == "Failed" else "could not measure"
            return abort_events(state, f"{run.ref} {outcome}: {run.summary}", run.because)
    return []


def start_and_stop_runs(state: RolloutState) -> list[AnyEvent]:
    """Stop the runs that are no longer needed, and start those that are due."""
    rollout, wanted, stable, new = (
        state.deployment,
        _wanted_runs(state),
        state.stable,
        state.latest,
    )
    cause = state.progress.by
    if stale := [r for r in state.runs.values() if r.phase == "Running" and r.key not in wanted]:
        return [analysis.stop(each, rollout.because) for each in stale]
    if not (stable and new and state.is_current) or state.spec.paused or state.idle:
        return []
    service, preview = _services_to_compare(state)
    if _waits_for_router(state, new):
        del wanted[state.run_key(state.step_index)]
    return [
        analysis.start(
            state.world,
            rollout,
            request,
            key=key,
            stable=stable.hash,
            latest=new.hash,
            service=service,
            preview=preview,
            cause=cause,
            background=key == state.run_key(None),
        )
        for key, request in wanted.items()
        if key not in state.runs
    ]


def router_ready_at(state: RolloutState) -> Instant | None:
    """A step's analysis may call the Services, so it waits for HAProxy to apply the last change."""
    request = state.step and state.step.analysis
    if request and request.templates and state.strategy.services:
        return state.progress.since + _ROUTER_DELAY
    return None


def _waits_for_router(state: RolloutState, new: Version) -> bool:
    """Until the router has caught up, a smoke test would get a 503, or pass on the old version."""
    if (ready_at := router_ready_at(state)) is None:
        return False
    attached = {attachment.service.name for pod in new.pods for attachment in pod.attachments}
    pointing_at_new = {
        name
        for name in state.strategy.services.values()
        if (steering := state.steering(name)) and steering.version == new.hash
    }
    return state.now < ready_at or bool(new.available and pointing_at_new - attached)


def prune(state: RolloutState) -> list[AnyEvent]:
    """Delete finished runs beyond the history limits, except those of the current attempt."""
    spec, current = state.spec, f"{state.deployment.revision}-{state.progress.attempt}-"
    ended = [each for each in reversed(state.runs.values()) if each.phase != "Running"]
    successful = [each for each in ended if each.phase == "Successful"]
    unsuccessful = [each for each in ended if each.phase != "Successful"]
    return [
        Deleted(resource=each.ref, cause=state.deployment.because)
        for each in successful[spec.successful_runs_kept :]
        + unsuccessful[spec.unsuccessful_runs_kept :]
        if not each.key.startswith(current)
    ]


def _wanted_runs(state: RolloutState) -> dict[str, AnalysisRequest]:
    wanted: dict[str, AnalysisRequest] = {}
    if not state.candidate or state.progress.skip_steps:
        return wanted
    if state.step and state.step.analysis:
        wanted[state.run_key(state.step_index)] = state.step.analysis
    background = state.strategy.analysis if isinstance(state.strategy, Canary) else None
    if background and state.step_index >= (background.starting_step or 0):
        wanted[state.run_key(None)] = background
    return wanted


def _services_to_compare(state: RolloutState) -> tuple[str | None, str]:
    """The Service with users' traffic, and the preview Service while the new version has none."""
    strategy = state.strategy
    if isinstance(strategy, BlueGreen) and not state.weight:
        if strategy.preview_service:
            return strategy.active_service, strategy.preview_service
        return None, ""
    if strategy.splits_traffic:
        return next(iter(strategy.services.values())), ""
    # Without traffic routing, each Service that the Rollout names reaches only one version.
    return None, ""
