"""A CronJob creates a Job at each time in its schedule."""

from collections.abc import Iterator
from typing import Literal, Self

from msgspec.structs import replace

from tidelog.shared.model.base import Instant, Lookup, Spec, Stamp, Value
from tidelog.shared.model.common import cron
from tidelog.shared.model.compute.pod_template import PodMetadata
from tidelog.shared.model.scheduled import Scheduled
from tidelog.shared.model.workloads.job import Job, JobSpec

FROM_CRON_JOB = "tidelog.io/from-cronjob"
"""An annotation that `create job --from` puts on a Job. The CronJob that it names adopts it."""
SCHEDULED_FOR = "batch.kubernetes.io/cronjob-scheduled-timestamp"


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


class CronJob(Scheduled, kw_only=True):
    spec: CronJobSpec
    last_success: Instant | None = None
    """When its latest successful Job finished."""
    data_host: str | None = None
    """The host on which its Jobs have written data, and on which the next must run."""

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
