"""Whether a Job's pods, and then the Job, have succeeded or failed, by Kubernetes' rules."""

from tidelog.services.group_manager.pod_lifecycle import MAX_PODS_PER_COMMIT
from tidelog.shared.model.base import Cause, Instant
from tidelog.shared.model.common.formatting import count, duration
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.jobs import JobPodCounted
from tidelog.shared.model.workloads.job import Job, Outcome


def count_ended_pods(job: Job, pods: list[Pod]) -> list[AnyEvent]:
    ended = [pod for pod in pods if pod.uid in job.uncounted and not pod.active]
    return [_count(job, pod) for pod in ended[:MAX_PODS_PER_COMMIT]]


def _count(job: Job, pod: Pod) -> JobPodCounted:
    host = pod.host if pod.template.spec.writes_to_host else None
    if _was_interrupted(pod):
        detail = "it was stopped before it ended"
        return JobPodCounted(pod.ref, "Failed", detail, host, resource=job.ref, cause=pod.because)
    cause = pod.status.because or pod.because
    if pod.status.phase == "Succeeded":
        return JobPodCounted(pod.ref, "Succeeded", "", host, resource=job.ref, cause=cause)
    return JobPodCounted(pod.ref, "Failed", _last_error(pod), host, resource=job.ref, cause=cause)


def _was_interrupted(pod: Pod) -> bool:
    """A pod that exits cleanly because it was told to stop has not done its work."""
    exits = (status.exited_by for status in pod.status.containers.values() if status.exited_by)
    return pod.stop is not None and (not pod.finished or any(at > pod.because for at in exits))


def _last_error(pod: Pod) -> str:
    exits = ((name, status.last_exit) for name, status in sorted(pod.status.containers.items()))
    errors = (f"container {name} {end}" for name, end in exits if end and end.reason != "Completed")
    return next(errors, "")


def outcome_of(job: Job, pods: list[Pod], now: Instant) -> tuple[Outcome, Cause] | None:
    """The outcome and its cause, if the Job has reached one. Failure is tested first."""
    spec, active = job.spec, [pod for pod in pods if pod.active]
    limit = f"backoffLimit is {spec.backoff_limit}"
    if job.failed > spec.backoff_limit:
        message = f"{count(job.failed, 'pod')} failed, and {limit}"
        return Outcome("BackoffLimitExceeded", message), job.because
    restarts = sum(pod.restarts for pod in active)
    if spec.template.spec.restart_policy == "OnFailure" and restarts >= max(1, spec.backoff_limit):
        worst = max(active, key=lambda pod: pod.restarts)
        message = f"its containers were restarted {count(restarts, 'time')}, and {limit}"
        return Outcome("BackoffLimitExceeded", message), worst.status.because or worst.because
    if not spec.suspend and job.deadline is not None and job.deadline <= now:
        seconds = duration(spec.active_deadline_seconds or 0)
        message = f"it was still active after {seconds}, its activeDeadlineSeconds"
        return Outcome("DeadlineExceeded", message), job.applied
    if not active and job.succeeded >= (1 if spec.completions is None else spec.completions):
        return Outcome(
            "CompletionsReached", f"{count(job.succeeded, 'pod')} succeeded"
        ), job.because
    return None
