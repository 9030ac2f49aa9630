"""What is wrong with a workload's rollout or size, and with Jobs and CronJobs."""

from collections.abc import Iterator

from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.formatting import duration, timestamp
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.template_lookup import resolve_template, template_of
from tidelog.shared.model.problems.problem import Symptom
from tidelog.shared.model.workloads.cron_job import CronJob
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.workloads.job import Job
from tidelog.shared.model.workloads.stateful_set import StatefulSet, revision_hash
from tidelog.shared.model.world import World
from tidelog.shared.rules.problems.commands import command
from tidelog.shared.rules.rollout_state import RolloutState

_UPDATE_DEADLINE = 600
"""A StatefulSet has no progressDeadlineSeconds, so it gets a Deployment's default."""
_LATE_SECONDS = 60


def of_deployment(world: World, deployment: Deployment, now: Instant) -> Iterator[Symptom]:
    if not (progress := deployment.progress):
        return
    if deployment.revision == deployment.rolled_out and not progress.aborted:
        return
    state, why = RolloutState(world, deployment, now), command("why", deployment.ref)
    revision = f"Revision {deployment.revision}"
    if state.stays_aborted:
        message = f"{revision} was aborted: {progress.aborted}."
        yield Symptom("RolloutAborted", message, why, progress.by)
    elif state.under_way and progress.stalled:
        deadline = duration(deployment.spec.progress_deadline_seconds)
        message = f"{revision} has made no progress within its deadline of {deadline}."
        yield Symptom("RolloutStalled", message, why, progress.by)
    elif run := state.inconclusive:
        message = f"{revision} waits to be promoted or aborted, as {run.ref} was inconclusive."
        yield Symptom("RolloutStalled", message, command("describe", run.ref), run.because)


def of_stateful_set(world: World, group: StatefulSet, now: Instant) -> Iterator[Symptom]:
    latest = group.latest
    if group.rolled_out == latest.hash:
        return
    for pod in world.children(Pod, group.uid):
        never_ready = pod.active and not pod.status.was_ready and revision_hash(pod) == latest.hash
        if never_ready and now >= pod.wait_ends(pod.created, _UPDATE_DEADLINE, now):
            message = (
                f"Revision {latest.number} has made no progress: "
                f"{pod.ref} did not become ready within {duration(_UPDATE_DEADLINE)}."
            )
            yield Symptom("RolloutStalled", message, command("describe", pod.ref), latest.applied)
            return


def of_group(world: World, group: Group) -> Iterator[Symptom]:
    if group.blocked and group.size.desired and template_of(world, group) is None:
        message = f"It cannot launch pods: {group.blocked}."
        yield Symptom("CannotStart", message, command("why", group.ref), group.last_change_cause)
    if group.refreshes and (last := group.refreshes[-1]).failure:
        change = resolve_template(world, group).changed_by(group)
        if last.is_outcome_of(change):
            message = f"Refresh {last.number} failed: {last.failure}."
            yield Symptom("RolloutAborted", message, command("describe", group.ref), last.because)


def of_job(job: Job) -> Iterator[Symptom]:
    if job.outcome and not job.outcome.succeeded:
        message = f"It failed: {job.outcome.message}."
        yield Symptom("JobFailed", message, command("logs", job.ref), job.because)


def of_cron_job(world: World, cron_job: CronJob, now: Instant) -> Iterator[Symptom]:
    describe = command("describe", cron_job.ref)
    if failed := cron_job.failed:
        is_kept = failed.job is not None and failed.job.uid in world.resources
        logs = command("logs", failed.job) if failed.job and is_kept else describe
        yield Symptom("JobFailed", f"{failed.job} failed: {failed.message}.", logs, failed.event)
    if cron_job.spec.suspend:
        return
    if skipped := cron_job.skipped:
        yield Symptom("JobMissed", skipped.message, describe, skipped.event)
    elif (active := cron_job.active_jobs(world)) and (due := cron_job.latest_due_run(now)):
        message = f"Its run of {timestamp(due)} has not started, as {active[0].ref} still runs."
        yield Symptom("JobMissed", message, describe, active[0].applied, patience=_LATE_SECONDS)
