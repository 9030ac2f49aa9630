"""A CronJob creates a Job at each time in its schedule."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Literal, Self

from msgspec.structs import replace

from tidelog.shared.model.base import EventId, Instant, Lookup, Ref, Spec, Stamp, Value
from tidelog.shared.model.common import cron
from tidelog.shared.model.compute.pod_template import PodMetadata
from tidelog.shared.model.scheduled import Scheduled
from tidelog.shared.model.workloads.job import Job, JobSpec

FROM_CRON_JOB = "tidelog.io/from-cronjob"
"""An annotation that `create job --from` puts on a Job. The CronJob that it names adopts it."""
SCHEDULED_FOR = "batch.kubernetes.io/cronjob-scheduled-timestamp"
_SPANS_KEPT = 16


class JobTemplate(Value):
    spec: JobSpec
    metadata: PodMetadata = PodMetadata()


class CronJobSpec(Spec):
    schedule: str
    job_template: JobTemplate
    time_zone: str = "UTC"
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"
    starting_deadline_seconds: int | None = None
    suspend: bool = False
    successful_jobs_history_limit: int = 3
    failed_jobs_history_limit: int = 1

    @property
    def timing(self) -> tuple[str, str]:
        return (self.schedule, self.time_zone)

    @property
    def ends(self) -> None:
        """Unlike a scheduled action, it has no end time."""

    def runs_after(self, time: Instant) -> Iterator[Instant]:
        return cron.times_after(cron.from_kubernetes(self.schedule), self.time_zone, time)


class BadRun(Value):
    event: EventId
    message: str
    job: Ref | None = None


class CronJob(Scheduled, kw_only=True):
    spec: CronJobSpec
    last_success: Instant | None = None
    """When its latest successful Job finished."""
    failed: BadRun | None = None
    """Its latest run to finish, if that failed. The Job itself may have been removed."""
    skipped: BadRun | None = None
    """Its latest run, if that was skipped."""
    data_host: str | None = None
    """The host on which its Jobs have written data, and on which the next must run."""
    ran: tuple[tuple[Instant, Instant], ...] = ()
    """The first and last time of each unbroken series of runs, in order.

    After the clock goes back, nobody can tell whether it was wrong before or is wrong now. Either
    way, the times within these spans have had their run, and the others have not.
    """

    def next_runs(self, now: Instant) -> Iterator[Instant]:
        after = max(self.handled_until, now)
        for first, last in self.ran:
            if last > after:
                yield from takewhile(float(first).__gt__, self.spec.runs_after(after))
                after = last
        yield from self.spec.runs_after(after)

    def latest_due_run(self, now: Instant) -> Instant | None:
        """A missed run is not made up for if a later one has run."""
        due = super().latest_due_run(now)
        return None if due is None or any(due < first <= now for first, _ in self.ran) else due

    def with_run(self, due: Instant, *, after_gap: bool) -> Self:
        spans = dict(self.ran)
        continued = (first for first, last in self.ran if last == self.handled_until)
        spans[due if after_gap else next(continued, due)] = due
        ran = sorted(spans.items())
        if len(ran) > _SPANS_KEPT:
            # Closing the shortest gap can lose a run after a clock change, but repeats none.
            at = min(range(_SPANS_KEPT), key=lambda i: ran[i + 1][0] - ran[i][1])
            ran[at : at + 2] = [(ran[at][0], max(ran[at][1], ran[at + 1][1]))]
        return replace(self, ran=tuple(ran), last_run=due, skipped=None)

    def update(self, spec: CronJobSpec, changed: tuple[str, ...], at: Stamp, world: Lookup) -> Self:
        """An edit made while the clock is behind must not bring back runs that were handled."""
        updated = super().update(spec, changed, at, world)
        return replace(updated, handled_until=max(updated.handled_until, self.handled_until))

    def jobs(self, world: Lookup) -> list[Job]:
        """Oldest first. They are ordered by the log, as clocks can go back."""
        return sorted(world.children(Job, self.uid), key=lambda job: job.applied)

    def active_jobs(self, world: Lookup) -> list[Job]:
        """As in Kubernetes, a Job that a user started from it is not among them."""
        return [job for job in self.jobs(world) if job.scheduled_for and job.finished is None]
