"""An AnalysisRun takes measurements until one metric does not pass, or all have passed."""

from collections.abc import Iterator
from typing import get_args

from tidelog.services.rollout_controller.analysis import job_provider
from tidelog.services.rollout_controller.analysis.comparison import by_comparison
from tidelog.services.rollout_controller.analysis.verdict import by_conditions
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
from tidelog.shared.model.log.inputs import AnalysisReading, Input, Reconcile
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision

_FIRST_WAIT_EVENT_SECONDS = 5
_WAIT_EVENT_INTERVAL_SECONDS = 60


def handles(world: World, given: Input) -> bool:
    """Whether an input is for `decide`."""
    if isinstance(given, AnalysisReading):
        return True
    return isinstance(given, Reconcile) and world.get(AnalysisRun, given.uid) is not None


def decide(world: World, given: Input, now: Instant) -> Decision:
    match given:
        case Reconcile(uid) if run := world.get(AnalysisRun, uid):
            if run.owner is None or world.owner_is_gone(run):
                return Decision([Deleted(resource=run.ref, cause=run.because)])
            if ended := _end_if_decided(run):
                return Decision([ended])
            return job_provider.reconcile(world, run, now)
        case AnalysisReading(uid=uid) if run := world.get(AnalysisRun, uid):
            return Decision(_record_reading(run, given, now))
    return Decision()


def to_reconcile(_: World, resource: Resource) -> Iterator[Uid]:
    match resource:
        case AnalysisRun(owner=owner):
            yield resource.uid
            if owner:
                yield owner.uid
        case Pod(owner=owner) if owner and owner.kind == "AnalysisRun":
            yield owner.uid


def stop(run: AnalysisRun, cause: Cause) -> AnalysisEnded:
    """End a run early. It is Successful only if every metric has had a successful measurement."""
    verdict: Verdict = "Successful" if run.has_passed else "Inconclusive"
    return _end_if_decided(run) or AnalysisEnded(
        verdict, run.summary, stopped=True, resource=run.ref, owner=run.owner, cause=cause
    )


def _record_reading(run: AnalysisRun, reading: AnalysisReading, now: Instant) -> list[AnyEvent]:
    for check, progress in run.pending:
        if (check.name, progress.taken) != (reading.metric, reading.taken):
            continue
        match reading.result, check.provider.tidelog:
            case Fault(message), _:
                measurement = Measurement("Error", now, message)
            case Comparison() as seen, Builtin() as rule:
                measurement = by_comparison(rule, seen, now, waited=now - progress.due)
                if measurement.verdict == "Inconclusive" and now < progress.due + rule.timeout:
                    waiting = Waiting(now, seen.canary.requests, measurement.message)
                    event = AnalysisWaits(check.name, waiting, resource=run.ref, cause=run.applied)
                    return [event] if _should_record_wait(progress, waiting) else []
            case Scalar() | Vector() | Json() as result, None:
                measurement = by_conditions(check, result, now)
            case _:
                break
        return [Measured(check.name, measurement, resource=run.ref, cause=run.applied)]
    return []


def _should_record_wait(progress: Progress, waiting: Waiting) -> bool:
    """Record a wait for traffic after a few seconds, and again only as requests arrive."""
    if (last := progress.waiting) is None:
        return waiting.time >= progress.due + _FIRST_WAIT_EVENT_SECONDS
    # Sooner at first, while the estimate of what it still needs is rough.
    interval = min(max(15, last.time - progress.due), _WAIT_EVENT_INTERVAL_SECONDS)
    is_time = not last.requests or waiting.time >= last.time + interval
    return is_time and waiting.requests != last.requests


def _end_if_decided(run: AnalysisRun) -> AnalysisEnded | None:
    """The first metric that does not pass ends the run, with the worst verdict so far."""
    if run.phase != "Running":
        return None
    not_passed = [
        (outcome.verdict, check, progress)
        for check, progress in run.metric_progress
        if (outcome := progress.outcome(check))
        and outcome.verdict != "Successful"
        and not check.dry_run
    ]
    if not_passed:
        verdict, check, progress = max(
            not_passed, key=lambda each: get_args(Verdict).index(each[0])
        )
        summary, cause = progress.words(check), progress.because
        return AnalysisEnded(verdict, summary, resource=run.ref, owner=run.owner, cause=cause)
    if run.pending:
        return None
    return AnalysisEnded(
        "Successful", run.summary, resource=run.ref, owner=run.owner, cause=run.because
    )
