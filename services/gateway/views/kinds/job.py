"""Job and CronJob."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import Literal
from zoneinfo import ZoneInfo

from tidelog.services.gateway.views.kinds.pod import is_ready, unready_pod_findings
from tidelog.services.gateway.views.page import (
    RUNS_SHOWN,
    Page,
    condition_table,
    date,
    field,
    listed,
    optional,
)
from tidelog.services.gateway.views.pod_template import container_cells, template_lines
from tidelog.services.gateway.views.view import (
    Cells,
    Finding,
    Json,
    View,
    condition,
    without_blanks,
)
from tidelog.services.replay.history import History
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.common import cron
from tidelog.shared.model.common.formatting import age, count, duration, timestamp
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.workloads.cron_job import CronJob
from tidelog.shared.model.workloads.job import UID_LABEL, Job, JobSpec
from tidelog.shared.model.world import World

JobState = Literal["Running", "Suspended", "Failing", "Failed", "Complete"]


def state_of(job: Job) -> JobState:
    if job.outcome and not job.outcome.succeeded:
        return "Failed" if job.finished else "Failing"
    if job.finished:
        return "Complete"
    return "Suspended" if job.spec.suspend else "Running"


def completions_of(job: Job) -> str:
    spec = job.spec
    if spec.completions is not None:
        return f"{job.succeeded}/{spec.completions}"
    return f"{job.succeeded}/1" + (f" of {spec.parallelism}" if spec.parallelism > 1 else "")


def obstacles(world: World, job: Job, now: Instant) -> Iterator[Finding]:
    """Why it has failed, or is not making progress."""
    if job.outcome:
        if not job.outcome.succeeded:
            yield Finding(job, job.outcome.reason, f"Has failed: {job.outcome.message}.")
        return
    if job.spec.suspend:
        yield Finding(job, "Suspended", "Is suspended. Apply it with suspend: false.")
    elif not job.spec.parallelism:
        yield Finding(job, "Paused", "Its parallelism is 0, so it starts no pod.")
    if until := job.back_off_until(now):
        failures = (
            f"{count(job.failed, 'pod')} failed, and backoffLimit is {job.spec.backoff_limit}"
        )
        yield Finding(job, "BackOff", f"{failures}. The next try is at {timestamp(until)}.")
    for pod in (pod for uid in job.replaces for pod in world.children(Pod, uid)):
        if not pod.finished:
            yield Finding(job, "Replacing", f"Waits for {pod.ref}, of the run before, to end.")
    yield from unready_pod_findings(world, job, world.children(Pod, job.uid))


class JobView(View[Job]):
    def status(self) -> Json:
        job, pods = self.resource, self.world.children(Pod, self.resource.uid)
        active = [pod for pod in pods if pod.active]
        indexed = job.spec.completion_mode == "Indexed"
        return without_blanks(
            {
                "conditions": _conditions(job),
                "startTime": _timestamp(job.started),
                "completionTime": _timestamp(job.finished) if state_of(job) == "Complete" else None,
                "active": len(active),
                "ready": sum(is_ready(self.world, pod) for pod in active),
                "terminating": sum(bool(pod.stop) and not pod.finished for pod in pods),
                "succeeded": job.succeeded,
                "failed": job.failed,
                "completedIndexes": _completed_indexes(job) if indexed else None,
            }
        )

    def row(self) -> tuple[Cells, Cells]:
        job = self.resource
        return {
            "STATUS": state_of(job),
            "COMPLETIONS": completions_of(job),
            "DURATION": self._duration(),
        }, container_cells(job.spec.template) | {"SELECTOR": f"{UID_LABEL}={job.uid}"}

    def page(self) -> Page:
        job, status = self.resource, self.status()
        pods = "{active} Active ({ready} Ready) / {succeeded} Succeeded / {failed} Failed"
        return [
            field("Selector", f"{UID_LABEL}={job.uid}"),
            *_spec_lines(job.spec),
            field("Suspend", job.spec.suspend),
            *optional("Start Time", job.started and date(job.started)),
            *optional("Finished At", job.finished and date(job.finished)),
            *optional("Duration", self._duration()),
            field("Pods Statuses", pods.format(**status)),
            *optional("Completed Indexes", status.get("completedIndexes")),
            *template_lines(job.spec.template),
            *condition_table(status),
        ]

    def why_not(self, history: History) -> Iterator[Finding]:
        job = self.resource
        message = f"Is {state_of(job)}, with {completions_of(job)} completions."
        yield Finding(job, "Progress", message, obstacle=False)
        yield from obstacles(self.world, job, self.now)
        if job.expires:
            message = f"Will be deleted at {timestamp(job.expires)}."
            yield Finding(job, "Expires", message, obstacle=False)

    def _duration(self) -> str | None:
        job = self.resource
        return age((job.finished or self.now) - job.started) if job.started else None


class CronJobView(View[CronJob]):
    def status(self) -> Json:
        cron_job = self.resource
        active = [
            {"apiVersion": "batch/v1", "kind": "Job", "namespace": job.namespace}
            | {"name": job.name, "uid": job.uid}
            for job in cron_job.active_jobs(self.world)
        ]
        return without_blanks(
            {
                "active": active,
                "lastScheduleTime": _timestamp(cron_job.last_run),
                "lastSuccessfulTime": _timestamp(cron_job.last_success),
                "nextRuns": [timestamp(run) for run in next_runs(cron_job, self.now)],
            }
        )

    def row(self) -> tuple[Cells, Cells]:
        cron_job, spec = self.resource, self.resource.spec
        return {
            "SCHEDULE": spec.schedule,
            "TIMEZONE": spec.time_zone,
            "SUSPEND": spec.suspend,
            "ACTIVE": len(cron_job.active_jobs(self.world)),
            "LAST SCHEDULE": cron_job.last_run and age(self.now - cron_job.last_run),
        }, container_cells(spec.job_template.spec.template)

    def page(self) -> Page:
        cron_job, spec, now = self.resource, self.resource.spec, self.now
        zone, deadline = ZoneInfo(spec.time_zone), spec.starting_deadline_seconds
        runs = (
            f"{datetime.fromtimestamp(run, zone):%a %Y-%m-%d %H:%M:%S %Z} (in {age(run - now)})"
            for run in next_runs(cron_job, now)
        )
        explained = cron.explain(cron.from_kubernetes(spec.schedule))
        return [
            field("Schedule", f"{spec.schedule} ({explained})"),
            field("Time Zone", spec.time_zone),
            field("Concurrency Policy", spec.concurrency_policy),
            field("Suspend", spec.suspend),
            field("Successful Job History Limit", spec.successful_jobs_history_limit),
            field("Failed Job History Limit", spec.failed_jobs_history_limit),
            *optional("Starting Deadline", deadline and duration(deadline)),
            *_spec_lines(spec.job_template.spec),
            *template_lines(spec.job_template.spec.template),
            field("Last Schedule Time", cron_job.last_run and date(cron_job.last_run)),
            field("Last Successful Time", cron_job.last_success and date(cron_job.last_success)),
            *listed("Next Runs", runs),
            *listed("Jobs", (f"{job.name} ({state_of(job)})" for job in cron_job.jobs(self.world))),
        ]

    def why_not(self, history: History) -> Iterator[Finding]:
        cron_job, now = self.resource, self.now
        active = cron_job.active_jobs(self.world)
        if cron_job.spec.suspend:
            yield Finding(cron_job, "Suspended", "Is suspended. Apply it with suspend: false.")
        elif due := cron_job.latest_due_run(now):
            if active and cron_job.spec.concurrency_policy == "Forbid":
                reason = f"waits for {active[0].ref} to finish, as concurrencyPolicy is Forbid"
                yield Finding(
                    cron_job, "JobAlreadyActive", f"Its run of {timestamp(due)} {reason}."
                )
            else:
                reason = "has not started yet. If that lasts, see `tidelog status`"
                yield Finding(cron_job, "Overdue", f"Its run of {timestamp(due)} {reason}.")
        for job in cron_job.jobs(self.world)[-1:]:
            yield from obstacles(self.world, job, now)
        for run in next_runs(cron_job, now)[:1]:
            yield Finding(cron_job, "Scheduled", f"Next runs at {timestamp(run)}.", obstacle=False)


def pods_of(world: World, resource: Job | CronJob, gone: Iterable[Resource]) -> list[Pod]:
    """The pods of a Job, or of a CronJob's Jobs, oldest first.

    A Job that fails stops its running pods, and theirs are the logs that explain the failure. So
    those among `gone` count too.
    """
    jobs = {
        job.uid for job in (resource.jobs(world) if isinstance(resource, CronJob) else [resource])
    }
    pods = [pod for uid in jobs for pod in world.children(Pod, uid)]
    pods += (pod for pod in gone if isinstance(pod, Pod) and pod.owner and pod.owner.uid in jobs)
    return sorted(pods, key=lambda pod: pod.applied)


def next_runs(cron_job: CronJob, now: Instant) -> list[Instant]:
    return [] if cron_job.spec.suspend else list(islice(cron_job.next_runs(now), RUNS_SHOWN))


def _timestamp(time: Instant | None) -> str | None:
    return None if time is None else timestamp(time)


def _spec_lines(spec: JobSpec) -> Page:
    deadline, ttl = spec.active_deadline_seconds, spec.ttl_seconds_after_finished
    return [
        field("Parallelism", spec.parallelism),
        field("Completions", spec.completions),
        field("Completion Mode", spec.completion_mode),
        field("Backoff Limit", spec.backoff_limit),
        *optional("Active Deadline", deadline and duration(deadline)),
        *optional("TTL After Finished", None if ttl is None else duration(ttl)),
    ]


def _conditions(job: Job) -> list[Json]:
    if job.outcome is None:
        suspended = condition("Suspended", is_true=True, reason="JobSuspended")
        return [suspended] if job.spec.suspend else []
    outcome = job.outcome
    kinds = ("SuccessCriteriaMet", "Complete") if outcome.succeeded else ("FailureTarget", "Failed")
    return [
        condition(kind, is_true=True, reason=outcome.reason, message=outcome.message)
        for kind in (kinds if job.finished else kinds[:1])
    ]


def _completed_indexes(job: Job) -> str:
    """As Kubernetes writes them, such as `0-2,5`."""
    running = (index for index in job.uncounted.values() if index is not None)
    spans, start = [], 0
    for gap in sorted((*job.retry_indexes, *running, job.next_index)):
        if gap > start:
            spans.append(str(start) if gap == start + 1 else f"{start}-{gap - 1}")
        start = gap + 1
    return ",".join(spans)
