"""The `job` provider: a measurement runs a pod, and the way that it exits is the result."""

import re

from msgspec.structs import replace

from tidelog.shared.analysis.arguments import fill, mentioned
from tidelog.shared.model.analysis.measurements import Measurement, Verdict
from tidelog.shared.model.analysis.providers import Job, JobSpec
from tidelog.shared.model.analysis.run import AnalysisRun
from tidelog.shared.model.base import Instant, Ref, derive_uid, name_suffix
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.compute.env_vars import EnvSource, EnvVar, KeyRef
from tidelog.shared.model.compute.pod import CANNOT_PULL, Pod
from tidelog.shared.model.compute.pod_template import IMAGE_PATTERN, Container
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.analysis import JobStarted, Measured
from tidelog.shared.model.events.groups import PodStopRequested
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, earliest


def check_images(job: Job, arguments: dict[str, str]) -> None:
    """An argument must leave an image, as a container with none would run on the host itself."""
    pod = job.spec.template.spec
    for container in pod.all_containers:
        image = fill(container.image, arguments)
        if container.image and not re.fullmatch(IMAGE_PATTERN, image, re.ASCII):
            raise ValueError(f"{image[:80]!r} is not an image. Check the arguments in it")


def prepare(job: Job, secrets: dict[str, KeyRef]) -> Job:
    """Rewrite the job's pod so that the agent does the retries and supplies the secrets."""
    spec, pod = job.spec, job.spec.template.spec
    pod = replace(
        pod,
        containers=tuple(_with_secrets(each, secrets) for each in pod.containers),
        init_containers=tuple(_with_secrets(each, secrets) for each in pod.init_containers),
        restart_policy="OnFailure" if spec.backoff_limit else "Never",
    )
    return Job(replace(spec, template=replace(spec.template, spec=pod)))


def _with_secrets(container: Container, secrets: dict[str, KeyRef]) -> Container:
    """Pass each secret argument as an environment variable, and refer to it as `$(VARIABLE)`."""
    names = sorted(mentioned((container.command, container.args, container.env)))
    variables = {name: f"TIDELOG_SECRET_{index}" for index, name in enumerate(names)}
    filled = fill(container, {name: f"$({variable})" for name, variable in variables.items()})
    added = (
        EnvVar(variable, value_from=EnvSource(secret_key_ref=secrets[name]))
        for name, variable in variables.items()
    )
    return replace(container, command=filled.command, args=filled.args, env=(*added, *filled.env))


def reconcile(world: World, run: AnalysisRun, now: Instant) -> Decision:
    """Start the pods that are due, record the results of finished ones, and stop the rest."""
    events: list[AnyEvent] = []
    times: list[Instant | None] = []
    wanted = set()
    for check, progress in run.pending:
        if not check.provider.job:
            continue
        spec, ref = check.provider.job.spec, run.jobs.get(check.name)
        if ref is None:
            times.append(progress.due)
            if now >= progress.due:
                ref = _new_pod(run, check.name, progress.taken)
                events.append(JobStarted(run.ref, check.name, resource=ref, cause=progress.because))
            continue
        wanted.add(ref.uid)
        pod = world.get(Pod, ref.uid)
        times.append(_deadline(spec, pod) if pod else None)
        if result := _job_result(spec, pod, now):
            verdict, outcome = result
            measurement = Measurement(verdict, now, f"the job {ref.name} {outcome}")
            cause = (pod.status.because or pod.because) if pod else progress.because
            events.append(Measured(check.name, measurement, resource=run.ref, cause=cause))
    for pod in sorted(world.children(Pod, run.uid), key=lambda pod: pod.uid):
        if pod.uid not in wanted and not pod.stop:
            grace = pod.template.spec.termination_grace_period_seconds
            events.append(
                PodStopRequested("Done", grace, resource=pod.ref, owner=run.ref, cause=run.because)
            )
    return Decision(events, earliest(times, now))


def _new_pod(run: AnalysisRun, metric: str, number: int) -> Ref:
    uid = derive_uid(run.uid, metric, number)
    return Ref("Pod", run.namespace, f"{run.name[:247]}-{name_suffix(uid, 5)}", uid)


def _deadline(spec: JobSpec, pod: Pod) -> Instant | None:
    return pod.created + spec.active_deadline_seconds if spec.active_deadline_seconds else None


def _job_result(spec: JobSpec, pod: Pod | None, now: Instant) -> tuple[Verdict, str] | None:
    if pod and pod.status.phase == "Succeeded" and not pod.stop:
        return "Successful", "completed"
    if pod is None or pod.stop:
        return "Error", "was stopped before it ended"
    for _, status in sorted(pod.status.containers.items()):
        waits_for = status.waiting and status.waiting.reason
        if status.waiting and waits_for in CANNOT_PULL:
            return "Inconclusive", f"cannot get its image: {status.waiting.message}"
        end, limit = status.last_exit, spec.backoff_limit
        # A restart is counted when it starts, so the last try has failed only once another is due.
        restarts_due = status.restarts
        if waits_for == "CrashLoopBackOff":
            restarts_due += 1
        if end and end.reason != "Completed" and (not limit or restarts_due > limit):
            tries = f", the last of {limit + 1} tries" if limit else ""
            verdict: Verdict = "Error" if end.reason == "Lost" else "Failed"
            return verdict, f"{end}{tries}"
    if (deadline := _deadline(spec, pod)) and now >= deadline:
        return "Failed", f"did not end within {duration(spec.active_deadline_seconds or 0)}"
    return None
