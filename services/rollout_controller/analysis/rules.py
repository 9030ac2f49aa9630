"""The life of a run: it takes measurements until one metric goes wrong, or all have passed."""

from collections.abc import Iterator
from typing import get_args

from tidelog.services.rollout_controller.analysis import jobs
from tidelog.services.rollout_controller.analysis import verdict as judging
from tidelog.shared.model.analysis.measurements import (
    Comparison,
    Fault,
    Json,
    Measurement,
    Progress,
    Scalar,
    Vector,
    Verdict,
    Waiting,
)
from tidelog.shared.model.analysis.providers import Builtin
from tidelog.shared.model.analysis.run import AnalysisRun
from tidelog.shared.model.base import Cause, Instant, Resource, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.analysis import AnalysisEnded, AnalysisWaits, Measured
from tidelog.shared.model.events.registry import Deleted
from tidelog.shared.model.log.inputs import AnalysisReading, Input, Look
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision

_FIRST_NOTE_SECONDS = 5
_NOTE_SECONDS = 60


def concerns(world: World, given: Input) -> bool:
    """Whether an input is for `decide`."""
    if isinstance(given, AnalysisReading):
        return True
    return isinstance(given, Look) and world.get(AnalysisRun, given.uid) is not None


def decide(world: World, given: Input, now: Instant) -> Decision:
    match given:
        case Look(uid) if run := world.get(AnalysisRun, uid):
            if run.owner is None or run.owner.uid not in world.resources:
                return Decision([Deleted(resource=run.ref, cause=run.because)])
            if ended := _conclude(run):
                return Decision([ended])
            return jobs.tend(world, run, now)
        case AnalysisReading(uid=uid) if run := world.get(AnalysisRun, uid):
            return Decision(_take(run, given, now))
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


def _take(run: AnalysisRun, reading: AnalysisReading, now: Instant) -> list[AnyEvent]:
    for check, progress in run.pending:
        if (check.name, progress.taken) != (reading.metric, reading.taken):
            continue
        match reading.result, check.provider.tidelog:
            case Fault(message), _:
                measurement = Measurement("Error", now, message)
            case Comparison() as seen, Builtin() as rule:
                measurement = judging.by_comparison(rule, seen, now)
                if measurement.verdict == "Inconclusive" and now < progress.due + rule.timeout:
                    waiting = Waiting(now, seen.canary.requests, measurement.message)
                    note = AnalysisWaits(check.name, waiting, resource=run.ref, cause=run.applied)
                    return [note] if _is_news(progress, waiting) else []
            case Scalar() | Vector() | Json() as result, None:
                measurement = judging.by_conditions(check, result, now)
            case _:
                break
        return [Measured(check.name, measurement, resource=run.ref, cause=run.applied)]
    return []


def _is_news(progress: Progress, waiting: Waiting) -> bool:
    """A wait is written down once it is noticeable, and again only as requests come in."""
    if (last := progress.waiting) is None:
        return waiting.time >= progress.due + _FIRST_NOTE_SECONDS
    is_time = not last.requests or waiting.time >= last.time + _NOTE_SECONDS
    return is_time and waiting.requests != last.requests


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
