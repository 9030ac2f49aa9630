"""The overview page's rows for Jobs and CronJobs."""

from typing import Literal

from msgspec import Struct

from tidelog.services.gateway.views.kinds import job as views
from tidelog.shared.model.base import EventId, Instant, Ref
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.workloads.cron_job import CronJob
from tidelog.shared.model.workloads.job import Job
from tidelog.shared.model.world import World


class JobRow(Struct, rename="camel"):
    """A Job, or a CronJob with the state of its latest Job."""

    ref: Ref
    state: views.JobState | Literal["Scheduled"]
    message: str
    completions: str | None
    started: str | None
    schedule: str | None
    next_run: str | None
    because: EventId


def job_rows(world: World, now: Instant) -> list[JobRow]:
    rows = [_cron_job_row(world, cron_job, now) for cron_job in world.all(CronJob)]
    alone = (job for job in world.all(Job) if not (job.owner and job.owner.kind == "CronJob"))
    return rows + [_job_row(world, job, now) for job in alone]


def _job_row(world: World, job: Job, now: Instant) -> JobRow:
    obstacle = next(views.obstacles(world, job, now), None)
    return JobRow(
        ref=job.ref,
        state=views.state_of(job),
        message=obstacle.message if obstacle else "",
        completions=views.completions_of(job),
        started=timestamp(job.started) if job.started else None,
        schedule=None,
        next_run=None,
        because=job.because,
    )


def _cron_job_row(world: World, cron_job: CronJob, now: Instant) -> JobRow:
    if jobs := cron_job.jobs(world):
        row = _job_row(world, jobs[-1], now)
    else:
        row = JobRow(cron_job.ref, "Scheduled", "", None, None, None, None, cron_job.because)
    row.ref, row.schedule = cron_job.ref, cron_job.spec.schedule
    if cron_job.spec.suspend:
        row.state = "Suspended"
    elif run := next(cron_job.next_runs(now), None):
        row.next_run = timestamp(run)
    return row
