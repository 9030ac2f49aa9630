"""Events that the group manager writes about Jobs, and the policy service about CronJobs."""

from typing import Literal

from msgspec.structs import replace

from tidelog.shared.model.base import Instant, Ref, Stamp, Uid
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import TemplateSpec
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.workloads.cron_job import SCHEDULED_FOR, BadRun, CronJob
from tidelog.shared.model.workloads.job import Job, Outcome
from tidelog.shared.model.world import World


class _JobEvent(Event[Job], kw_only=True):
    """An event that belongs in the history of the Job's owner, too."""

    owner: Ref | None = None

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.owner,) if self.owner else ()


class JobActivated(Event[Job]):
    """It starts, or is resumed. Its deadline counts from here."""

    def words(self) -> str:
        return "Started."

    def change(self, job: Job, at: Stamp) -> Job:
        return replace(job, started=at.time, because=at.id)


class JobSuspended(Event[Job]):
    def words(self) -> str:
        return "Suspended."

    def change(self, job: Job, at: Stamp) -> Job:
        return replace(job, started=None, because=at.id)


class JobPodCreated(Event[Pod]):
    """The pod takes its template from the Job. It is placed like any pod that is in no group."""

    job: Ref
    serial: int
    index: int | None = None
    pinned_host: str | None = None

    def words(self) -> str:
        return f"Created for {self.job}" + ("." if self.index is None else f", index {self.index}.")

    def fold(self, world: World, at: Stamp) -> None:
        if not (job := world.get(Job, self.job.uid)):
            return
        job = replace(job, launched=self.serial)
        if world.is_taken(self.resource):
            world.put(job)
            return
        if self.index is not None:
            retries = tuple(index for index in job.retry_indexes if index != self.index)
            job = replace(
                job, retry_indexes=retries, next_index=max(job.next_index, self.index + 1)
            )
        world.put(replace(job, uncounted=job.uncounted | {self.resource.uid: self.index}))
        template = job.pod_template(self.index)
        pod = Pod.create(
            self.resource,
            TemplateSpec(template),
            at,
            labels=template.metadata.labels,
            annotations=template.metadata.annotations,
            owner=job.ref,
            pinned_host=self.pinned_host,
        )
        world.put(pod)

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.job,)


class JobPodCounted(Event[Job]):
    """The Job keeps the count, so deleting the pod afterwards does not change it."""

    pod: Ref
    result: Literal["Succeeded", "Failed", "Withdrawn"]
    """A pod that the Job itself no longer wants is Withdrawn, which is not a failure."""
    detail: str = ""
    data_host: str | None = None

    def words(self) -> str:
        verb = "is withdrawn" if self.result == "Withdrawn" else self.result.lower()
        return f"{self.pod} {verb}: {self.detail}." if self.detail else f"{self.pod} {verb}."

    def change(self, job: Job, at: Stamp) -> Job:
        uncounted = dict(job.uncounted)
        index = uncounted.pop(self.pod.uid)
        job = replace(job, uncounted=uncounted, data_host=self.data_host or job.data_host)
        if job.outcome is None:
            job = replace(job, because=at.id)
        if self.result == "Succeeded":
            return replace(job, succeeded=job.succeeded + 1, failures_in_a_row=0)
        if index is not None:
            job = replace(job, retry_indexes=tuple(sorted((*job.retry_indexes, index))))
        if self.result == "Withdrawn":
            return job
        in_a_row = job.failures_in_a_row + 1
        return replace(job, failed=job.failed + 1, failures_in_a_row=in_a_row, last_failure=at.time)

    def apply_side_effects(self, world: World, job: Job, _: Stamp) -> None:
        if self.data_host and (cron_job := _cron_job_of(world, job)):
            world.put(replace(cron_job, data_host=self.data_host))

    @property
    def is_warning(self) -> bool:
        return self.result == "Failed"


class JobOutcomeReached(Event[Job]):
    outcome: Outcome

    def words(self) -> str:
        verb = "Succeeded" if self.outcome.succeeded else "Failing"
        return f"{verb}: {self.outcome.message}."

    def change(self, job: Job, at: Stamp) -> Job:
        return replace(job, outcome=self.outcome, because=at.id)

    @property
    def is_warning(self) -> bool:
        return not self.outcome.succeeded


class JobFinished(_JobEvent):
    """It has its outcome, and all its pods have ended."""

    outcome: Outcome

    def words(self) -> str:
        return "Complete." if self.outcome.succeeded else f"Failed ({self.outcome.reason})."

    def change(self, job: Job, at: Stamp) -> Job:
        return replace(job, finished=at.time, because=at.id)

    def apply_side_effects(self, world: World, job: Job, at: Stamp) -> None:
        if not (cron_job := _cron_job_of(world, job)):
            return
        if self.outcome.succeeded:
            world.put(replace(cron_job, last_success=at.time, failed=None, skipped=None))
        else:
            world.put(replace(cron_job, failed=BadRun(at.id, self.outcome.message, job.ref)))

    @property
    def is_warning(self) -> bool:
        return not self.outcome.succeeded


RemovalReason = Literal["Expired", "OwnerGone", "HistoryLimit", "Replaced"]
_REMOVAL_WORDS: dict[RemovalReason, str] = {
    "Expired": "its ttlSecondsAfterFinished have passed",
    "OwnerGone": "its owner was deleted",
    "HistoryLimit": "it is beyond its CronJob's history limit",
    "Replaced": "its CronJob's next run replaces it",
}


class JobRemoved(_JobEvent):
    """The group manager then stops and removes its pods."""

    reason: RemovalReason

    def words(self) -> str:
        return f"Deleted, as {_REMOVAL_WORDS[self.reason]}."

    def apply_side_effects(self, world: World, job: Job, at: Stamp) -> None:
        world.drop(job)
        for pod in world.children(Pod, job.uid):
            world.put(pod if pod.stop else replace(pod, because=at.id))


class JobAdopted(_JobEvent):
    def words(self) -> str:
        return f"Adopted by {self.owner}, from which it was created."

    def change(self, job: Job, _: Stamp) -> Job:
        return replace(job, owner=self.owner)

    def fold(self, world: World, at: Stamp) -> None:
        # Adoption by a CronJob that is gone would get the Job deleted.
        if self.owner and self.owner.uid in world.resources:
            super().fold(world, at)


class CronJobRan(Event[CronJob]):
    """One event both creates the Job and marks the time as handled, so no run happens twice."""

    job: Ref
    due: Instant
    missed_since: Instant | None = None
    """The first of the earlier runs that this one makes up for."""
    replaces: tuple[Uid, ...] = ()

    def words(self) -> str:
        words = f"Created {self.job}, as was due at {timestamp(self.due)}."
        if self.missed_since:
            words += f" Earlier runs, from {timestamp(self.missed_since)} on, were missed."
        return words

    def change(self, cron_job: CronJob, at: Stamp) -> CronJob:
        ran = cron_job.with_run(self.due, after_gap=self.missed_since is not None)
        return _handled(ran, self.due, at)

    def apply_side_effects(self, world: World, cron_job: CronJob, at: Stamp) -> None:
        if world.is_taken(self.job):
            return
        template = cron_job.spec.job_template
        job = Job.create(
            self.job,
            template.spec,
            at,
            labels=template.metadata.labels,
            annotations=template.metadata.annotations | {SCHEDULED_FOR: timestamp(self.due)},
            owner=cron_job.ref,
            scheduled_for=self.due,
            replaces=self.replaces,
        )
        world.put(job)

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.job,)


class CronJobSkipped(Event[CronJob]):
    due: Instant
    reason: str

    def words(self) -> str:
        return f"Skipped its run of {timestamp(self.due)}: {self.reason}."

    def change(self, cron_job: CronJob, at: Stamp) -> CronJob:
        return _handled(replace(cron_job, skipped=BadRun(at.id, self.words())), self.due, at)

    @property
    def is_warning(self) -> bool:
        return True


def _handled(cron_job: CronJob, due: Instant, at: Stamp) -> CronJob:
    return replace(cron_job, handled_until=max(due, cron_job.handled_until), because=at.id)


def _cron_job_of(world: World, job: Job) -> CronJob | None:
    return world.get(CronJob, job.owner.uid) if job.owner else None


Events = (
    JobActivated
    | JobSuspended
    | JobPodCreated
    | JobPodCounted
    | JobOutcomeReached
    | JobFinished
    | JobRemoved
    | JobAdopted
    | CronJobRan
    | CronJobSkipped
)
