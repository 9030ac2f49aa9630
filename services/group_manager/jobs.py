"""The control loop of Jobs. Each decision takes the first step that has anything to do."""

from collections.abc import Iterator
from itertools import chain, count, islice, repeat

from tidelog.services.group_manager.job_results import count_ended_pods, outcome_of
from tidelog.services.group_manager.placement import Placer
from tidelog.services.group_manager.pod_lifecycle import (
    MAX_PODS_PER_COMMIT,
    clean_up,
    record_placement,
    stop,
)
from tidelog.shared.model.base import Instant, Ref, Resource, Target, Uid, derive_uid, name_suffix
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.jobs import (
    JobActivated,
    JobFinished,
    JobOutcomeReached,
    JobPodCounted,
    JobPodCreated,
    JobRemoved,
    JobSuspended,
)
from tidelog.shared.model.workloads.cron_job import FROM_CRON_JOB, CronJob
from tidelog.shared.model.workloads.job import Job
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import LONGEST_SLEEP, Decision, earliest


def reconcile(world: World, job: Job, now: Instant) -> Decision:
    pods = sorted(world.children(Pod, job.uid), key=lambda pod: pod.applied)
    events = (
        _remove(world, job, now)
        or count_ended_pods(job, pods)  # First, or a pod could be removed without being counted.
        or clean_up(world, pods)
        or (_finish(job, pods) if job.outcome else _run(world, job, pods, now))
    )
    times = [job.expires] if job.outcome else [job.deadline, job.back_off_until(now)]
    wake_at = earliest(times, now)
    return Decision(events, wake_at and min(wake_at, now + LONGEST_SLEEP))


def to_reconcile(world: World, resource: Resource) -> Iterator[Uid]:
    """The Jobs to reconcile, besides the owner of a pod that has changed."""
    owner = resource.owner
    if isinstance(resource, Job):
        yield resource.uid
    elif owner and owner.kind == "Job" and world.owner_is_gone(resource):
        yield from (job.uid for job in world.all(Job) if owner.uid in job.replaces)


def _remove(world: World, job: Job, now: Instant) -> list[AnyEvent]:
    if world.owner_is_gone(job):
        return [JobRemoved("OwnerGone", resource=job.ref, cause=job.because)]
    if job.expires is not None and job.expires <= now:
        return [JobRemoved("Expired", resource=job.ref, owner=job.owner, cause=job.because)]
    return []


def _finish(job: Job, pods: list[Pod]) -> list[AnyEvent]:
    assert job.outcome
    if active := [pod for pod in pods if pod.active][:MAX_PODS_PER_COMMIT]:
        return [stop(pod, "JobFailed", job.because) for pod in active]
    if job.finished is None and all(pod.finished for pod in pods):
        return [JobFinished(job.outcome, resource=job.ref, owner=job.owner, cause=job.because)]
    return []


def _run(world: World, job: Job, pods: list[Pod], now: Instant) -> list[AnyEvent]:
    if reached := outcome_of(job, pods, now):
        outcome, cause = reached
        return [JobOutcomeReached(outcome, resource=job.ref, cause=cause)]
    if job.spec.suspend and job.started is not None:
        return [JobSuspended(resource=job.ref, cause=job.applied)]
    if not job.spec.suspend and job.started is None:
        return [JobActivated(resource=job.ref, cause=job.applied)]
    return (
        _withdraw_surplus(job, pods)
        or _place(world, job.namespace, pods)
        or _launch(world, job, pods, now)
    )


def _withdraw_surplus(job: Job, pods: list[Pod]) -> list[AnyEvent]:
    """Stop the pods beyond its parallelism, those that have done the least work first."""
    active = sorted((pod for pod in pods if pod.active), key=lambda pod: pod.started is None)
    allowed = 0 if job.spec.suspend else job.spec.parallelism
    reason = "the Job is suspended" if job.spec.suspend else "parallelism was lowered"
    events: list[AnyEvent] = []
    for pod in active[allowed:][:MAX_PODS_PER_COMMIT]:
        data_host = pod.host if pod.template.spec.writes_to_host else None
        events += (
            JobPodCounted(
                pod.ref, "Withdrawn", reason, data_host, resource=job.ref, cause=job.applied
            ),
            stop(pod, "Withdrawn", job.applied, reason),
        )
    return events


def _place(world: World, namespace: str, pods: list[Pod]) -> list[AnyEvent]:
    placer = Placer(world, [pod for pod in pods if pod.active], namespace=namespace)
    events: list[AnyEvent] = []
    for pod in pods:
        if pod.active and pod.host is None:
            events += record_placement(pod, placer.place(pod.template.spec, pod.pinned_host))
    return events[:MAX_PODS_PER_COMMIT]


def _launch(world: World, job: Job, pods: list[Pod], now: Instant) -> list[AnyEvent]:
    """A stopping pod keeps its place until it has ended, so no work is done by two at once."""
    replaced = (pod for uid in job.replaces for pod in world.children(Pod, uid))
    if job.spec.suspend or job.back_off_until(now) or not all(pod.finished for pod in replaced):
        return []
    indexes: Iterator[int | None] = repeat(None)
    if job.spec.completion_mode == "Indexed":
        if any(pod.stop and not pod.finished for pod in pods):
            return []
        indexes = chain(job.retry_indexes, count(job.next_index))
    missing = _wanted(job) - sum(not pod.finished for pod in pods)
    host, events = _data_host(world, job), list[AnyEvent]()
    chosen = islice(indexes, max(0, min(missing, MAX_PODS_PER_COMMIT)))
    for serial, index in enumerate(chosen, start=job.launched + 1):
        ref = _pod_ref(job, serial, index)
        events.append(JobPodCreated(job.ref, serial, index, host, resource=ref, cause=job.because))
    return events


def _wanted(job: Job) -> int:
    spec = job.spec
    if spec.completions is None:
        return 0 if job.succeeded else spec.parallelism
    return min(spec.parallelism, spec.completions - job.succeeded)


def _data_host(world: World, job: Job) -> str | None:
    """A lone writer returns to the host on which it, or its CronJob's last Job, wrote."""
    if job.spec.parallelism > 1 or not job.spec.template.spec.writes_to_host:
        return None
    name = job.owner.name if job.owner else job.annotations.get(FROM_CRON_JOB, "")
    cron_job = world.find(CronJob, job.namespace, Target("CronJob", name))
    host = job.data_host or (cron_job.data_host if cron_job else None)
    return host if job.spec.template.spec.node_name in {"", host} else None


def _pod_ref(job: Job, serial: int, index: int | None) -> Ref:
    uid = derive_uid(job.uid, serial)
    suffix = ("" if index is None else f"-{index}") + f"-{name_suffix(uid, 5)}"
    return Ref("Pod", job.namespace, job.name[: 63 - len(suffix)].rstrip(".") + suffix, uid)
