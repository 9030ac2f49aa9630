"""When a symptom becomes a problem, and when a problem ends."""

from tidelog.services.alarms.notifications import notify
from tidelog.shared.model.base import Instant
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.problems import ProblemEnded, ProblemStarted
from tidelog.shared.model.log.problem_report import ProblemReport
from tidelog.shared.model.problems.notification import Notice
from tidelog.shared.model.problems.problem import PART, REASONS, Problem
from tidelog.shared.model.world import World
from tidelog.shared.rules.problems.listing import symptoms


def on_report(world: World, report: ProblemReport, now: Instant) -> list[AnyEvent]:
    """A start or an end shares a commit with its notices, so each is notified exactly once."""
    subject = report.subject
    deleted = subject.kind != PART and subject.uid not in world.resources
    found = {} if deleted else symptoms(world, subject.uid, now, report.observed)
    problems = world.problems.get(subject.uid, {})
    events: list[AnyEvent] = []
    notices = []
    for reason, seconds in sorted(report.present.items()):
        symptom = None if reason in problems else found.get(reason)
        if symptom and symptom.conclusive and seconds >= symptom.starts_after:
            fields = (reason, symptom.message, symptom.command, round(now - seconds, 3))
            events.append(ProblemStarted(*fields, resource=subject, cause=symptom.cause))
            notices.append(Notice("started", Problem(subject, *fields)))
    for reason, seconds in sorted(report.absent.items()):
        problem = None if reason in found else problems.get(reason)
        if problem and problem.started_by and (deleted or seconds >= REASONS[reason].ends_after):
            lasted, cause = round(max(0, now - seconds - problem.since), 3), problem.started_by
            events.append(ProblemEnded(reason, lasted, deleted, resource=subject, cause=cause))
            notices.append(Notice("ended", problem, lasted, deleted))
    return [*events, *notify(world, notices)]
