"""The life of a run: it takes measurements until one metric goes wrong, or all have passed."""

from collections.abc import Iterator
from typing import get_args

from tidelog.services.rollout_controller.analysis import jobs
from tidelog.shared.model.analysis import AnalysisRun
from tidelog.shared.model.base import Cause, Instant, Resource, Uid
from tidelog.shared.model.events.analysis import AnalysisEnded
from tidelog.shared.model.events.registry import Deleted
from tidelog.shared.model.inputs import Input, Look
from tidelog.shared.model.measurements import Verdict
from tidelog.shared.model.pods import Pod
from tidelog.shared.model.world import World
from tidelog.shared.rules import Decision


def concerns(world: World, given: Input) -> bool:
    """Whether an input is for `decide`."""
    return isinstance(given, Look) and world.get(AnalysisRun, given.uid) is not None


def decide(world: World, given: Input, now: Instant) -> Decision:
    match given:
        case Look(uid) if run := world.get(AnalysisRun, uid):
            if run.owner is None or run.owner.uid not in world.resources:
                return Decision([Deleted(resource=run.ref, cause=run.because)])
            if ended := _conclude(run):
                return Decision([ended])
            return jobs.tend(world, run, now)
    return Decision()


def wakes(_: World, resource: Resource) -> Iterator[Uid]:
    match resource:
        case AnalysisRun(owner=owner):
            yield resource.uid
            if owner:
                yield owner.uid
        case Pod(owner=owner) if owner and owner.kind == "AnalysisRun":
            yield owner.uid


def stop(run: AnalysisRun, cause: Cause) -> AnalysisEnded:
    """End a run early. It has passed only if each of its metrics has had a good measurement."""
    verdict: Verdict = "Successful" if run.vouches else "Inconclusive"
    return _conclude(run) or AnalysisEnded(
        verdict, run.summary, stopped=True, resource=run.ref, owner=run.owner, cause=cause
    )


def _conclude(run: AnalysisRun) -> AnalysisEnded | None:
    """The first metric to go wrong ends the run, with the worst verdict so far."""
    if run.phase != "Running":
        return None
    wrong = [
        (outcome.verdict, check, progress)
        for check, progress in run.standings
        if (outcome := progress.outcome(check))
        and outcome.verdict != "Successful"
        and not check.dry_run
    ]
    if wrong:
        verdict, check, progress = max(wrong, key=lambda each: get_args(Verdict).index(each[0]))
        summary, cause = progress.words(check), progress.because
        return AnalysisEnded(verdict, summary, resource=run.ref, owner=run.owner, cause=cause)
    if run.pending:
        return None
    return AnalysisEnded(
        "Successful", run.summary, resource=run.ref, owner=run.owner, cause=run.because
    )
