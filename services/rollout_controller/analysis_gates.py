"""When a Rollout's analyses run, and what their outcome does to it."""

from tidelog.services.rollout_controller import analysis
from tidelog.services.rollout_controller.steps import aborting
from tidelog.shared.model.analysis.run import AnalysisRequest
from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.registry import Deleted
from tidelog.shared.model.workloads.strategies import BlueGreen, Canary
from tidelog.shared.rules.rollout_state import Family, Version

_SETTLING: Seconds = 1
"""The log says that a router is about to send to a pod, and never that it has begun to."""


def judge(family: Family) -> list[AnyEvent]:
    """A run that fails, or cannot measure, aborts the rollout. An inconclusive one halts it.

    That holds while a pause keeps the next change waiting, as the candidate still has its traffic.
    """
    if not family.candidate:
        return []
    for run in family.current_runs:
        if run.phase in {"Failed", "Error"}:
            outcome = "failed" if run.phase == "Failed" else "could not measure"
            return aborting(family, f"{run.ref} {outcome}: {run.summary}", run.because)
    return []


def run(family: Family) -> list[AnyEvent]:
    """Stop the runs that have no say any more, and start those that are due."""
    rollout, wanted, stable, new = family.deployment, _wanted(family), family.stable, family.latest
    cause = family.progress.by
    if stale := [r for r in family.runs.values() if r.phase == "Running" and r.key not in wanted]:
        return [analysis.stop(each, rollout.because) for each in stale]
    if not (stable and new and family.is_current) or family.spec.paused:
        return []
    entrance, preview = _entrances(family)
    if _is_too_early(family, new):
        del wanted[family.run_key(family.step_index)]
    return [
        analysis.start(
            family.world,
            rollout,
            request,
            key=key,
            stable=stable.hash,
            latest=new.hash,
            service=entrance,
            preview=preview,
            cause=cause,
            background=key == family.run_key(None),
        )
        for key, request in wanted.items()
        if key not in family.runs
    ]


def settled_at(family: Family) -> Instant | None:
    """A step's own checks may call the Services, so they give HAProxy a moment to follow."""
    request = family.step and family.step.analysis
    may_call = request and request.templates and family.strategy.services
    return family.progress.since + _SETTLING if may_call else None


def _is_too_early(family: Family, new: Version) -> bool:
    """Until the router has caught up, a smoke test would get a 503, or pass on the old version."""
    if (settled := settled_at(family)) is None:
        return False
    reached = {attachment.service.name for pod in new.pods for attachment in pod.attachments}
    its_own = {
        name
        for name in family.strategy.services.values()
        if (steering := family.steering(name)) and steering.version == new.hash
    }
    return family.now < settled or bool(new.available and its_own - reached)


def prune(family: Family) -> list[AnyEvent]:
    """Keep the latest few runs of either outcome, and always those of the latest revision."""
    spec, current = family.spec, f"{family.deployment.revision}-{family.progress.attempt}-"
    ended = [each for each in reversed(family.runs.values()) if each.phase != "Running"]
    good = [each for each in ended if each.phase == "Successful"]
    bad = [each for each in ended if each.phase != "Successful"]
    return [
        Deleted(resource=each.ref, cause=family.deployment.because)
        for each in good[spec.successful_runs_kept :] + bad[spec.unsuccessful_runs_kept :]
        if not each.key.startswith(current)
    ]


def _wanted(family: Family) -> dict[str, AnalysisRequest]:
    wanted: dict[str, AnalysisRequest] = {}
    if not family.candidate or family.progress.hurried:
        return wanted
    if family.step and family.step.analysis:
        wanted[family.run_key(family.step_index)] = family.step.analysis
    background = family.strategy.analysis if isinstance(family.strategy, Canary) else None
    if background and family.step_index >= (background.starting_step or 0):
        wanted[family.run_key(None)] = background
    return wanted


def _entrances(family: Family) -> tuple[str | None, str]:
    """The Service that users come in by, and the new version's own while it has none of them."""
    strategy = family.strategy
    if isinstance(strategy, BlueGreen) and not family.weight:
        preview = strategy.preview_service
        return strategy.active_service if preview else None, preview
    # Without routing, a Service that the Rollout names leads to one version only.
    return next(iter(strategy.services.values())) if strategy.splits_traffic else None, ""
