"""CronJobs. Like a scheduled action, each compares the clock with the last run that it handled."""

from collections.abc import Iterator

from tidelog.services.policy.scheduled_actions import LONGEST_WAIT
from tidelog.shared.model.base import Instant, Ref, Resource, Target, Uid, derive_uid
from tidelog.shared.model.common.formatting import age, duration
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.jobs import CronJobRan, CronJobSkipped, JobAdopted, JobRemoved
from tidelog.shared.model.events.schedules import ScheduleRewound
from tidelog.shared.model.workloads.cron_job import FROM_CRON_JOB, CronJob
from tidelog.shared.model.workloads.job import Job
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import LONGEST_SLEEP, Decision, earliest


def reconcile(world: World, cron_job: CronJob, now: Instant) -> Decision:
    if cron_job.handled_until - now > LONGEST_WAIT:
        ref, cause = cron_job.ref, cron_job.applied
        return Decision([ScheduleRewound(cron_job.handled_until, resource=ref, cause=cause)])
    events = _run(world, cron_job, now) or _adopt(world, cron_job) or _trim_history(world, cron_job)
    times = [next(cron_job.next_runs(now), None), now + LONGEST_SLEEP]
    if (limit := cron_job.spec.starting_deadline_seconds) and (due := cron_job.latest_due_run(now)):
        times.append(due + limit + 1)  # To record it, if a run that Forbid holds becomes too late.
    return Decision(events, earliest(times, now))


def to_reconcile(world: World, resource: Resource) -> Iterator[Uid]:
    if isinstance(resource, CronJob):
        yield resource.uid
    elif isinstance(resource, Job):
        name = resource.owner.name if resource.owner else resource.annotations.get(FROM_CRON_JOB)
        if cron_job := world.find(CronJob, resource.namespace, Target("CronJob", name or "")):
            yield cron_job.uid


def _run(world: World, cron_job: CronJob, now: Instant) -> list[AnyEvent]:
    """Start the latest run that is due. Earlier ones that were missed do not run."""
    spec, ref, cause = cron_job.spec, cron_job.ref, cron_job.applied
    if spec.suspend or (due := cron_job.latest_due_run(now)) is None:
        return []
    uid = derive_uid(cron_job.uid, due, world.position)
    job = Ref("Job", cron_job.namespace, f"{cron_job.name}-{int(due // 60)}", uid)
    if (limit := spec.starting_deadline_seconds) is not None and now > due + limit:
        reason = f"it is {age(now - due)} late, and startingDeadlineSeconds is {duration(limit)}"
        return [CronJobSkipped(due, reason, resource=ref, cause=cause)]
    if world.is_taken(job):
        return [CronJobSkipped(due, f"{job} exists already", resource=ref, cause=cause)]
    active = cron_job.active_jobs(world)
    if active and spec.concurrency_policy == "Forbid":
        return []
    replaced = active if spec.concurrency_policy == "Replace" else []
    # A replaced Job may itself still be waiting for the pods of the one before it.
    earlier = [uid for each in replaced for uid in each.replaces if world.children(Pod, uid)]
    waits_for = (*earlier, *(each.uid for each in replaced))
    first = next(cron_job.next_runs(cron_job.handled_until))
    return [
        *(JobRemoved("Replaced", resource=each.ref, owner=ref, cause=cause) for each in replaced),
        CronJobRan(job, due, first if first < due else None, waits_for, resource=ref, cause=cause),
    ]


def _adopt(world: World, cron_job: CronJob) -> list[AnyEvent]:
    """Adopt the Jobs of `create job --from`, so that the history limits cover them."""
    return [
        JobAdopted(resource=job.ref, owner=cron_job.ref, cause=job.applied)
        for job in sorted(world.ownerless(Job, "Job", cron_job.namespace), key=lambda job: job.uid)
        if job.annotations.get(FROM_CRON_JOB) == cron_job.name
    ]


def _trim_history(world: World, cron_job: CronJob) -> list[AnyEvent]:
    spec, finished = cron_job.spec, [job for job in cron_job.jobs(world) if job.finished]
    limits = {True: spec.successful_jobs_history_limit, False: spec.failed_jobs_history_limit}
    events: list[AnyEvent] = []
    for succeeded, limit in limits.items():
        alike = [job for job in finished if job.outcome and job.outcome.succeeded == succeeded]
        events += (
            JobRemoved("HistoryLimit", resource=job.ref, owner=job.owner, cause=alike[-1].because)
            for job in alike[: max(0, len(alike) - limit)]
        )
    return events
