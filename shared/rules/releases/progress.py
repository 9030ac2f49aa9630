"""How far each hook and workload of a release has come, and whether one has failed."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from tidelog.shared.model.base import Instant, Target
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.compute.pod import CANNOT_PULL, ContainerStatus, Pod
from tidelog.shared.model.compute.pod_template import RESTART
from tidelog.shared.model.config.release import Failure, Release
from tidelog.shared.model.document import Document
from tidelog.shared.model.kinds import KINDS
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Workload, WorkloadSpec
from tidelog.shared.model.workloads.job import Job
from tidelog.shared.model.workloads.stateful_set import StatefulSet, revision_hash
from tidelog.shared.model.world import World
from tidelog.shared.rules.documents import find_live, key_of
from tidelog.shared.rules.releases.history import baseline
from tidelog.shared.rules.rollout_state import RolloutState
from tidelog.shared.rules.stateful_set_state import StatefulSetState

MAX_CRASHES = 3
"""An app may crash once or twice while its database starts. The third comes 10s after those."""
_CANNOT_START = {"CreateContainerConfigError", *CANNOT_PULL}


class Part(NamedTuple):
    """A hook or a workload that a release has applied."""

    target: Target
    ready: bool = False
    failure: Failure | None = None
    pods: tuple[Pod, ...] = ()
    """Those whose failure fails the release. A workload that it has not changed has none."""
    has_own_deadline: bool = False


class ReleaseState:
    def __init__(self, world: World, release: Release, now: Instant) -> None:
        self.world, self.release, self.now = world, release, now
        self.before = baseline(world, release)

    @cached_property
    def applied(self) -> list[Document]:
        """The workloads that it has applied so far."""
        release = self.release
        stages = release.spec.stages[: release.applied_stage + 1]
        documents = (each for stage in stages for each in release.documents_of(stage))
        return [each for each in documents if KINDS[each.kind].is_workload]

    @cached_property
    def parts(self) -> list[Part]:
        release = self.release
        if release.phase == "RollingBack":
            workloads = (each for each in self.before.values() if KINDS[each.kind].is_workload)
            return [self._workload(each) for each in workloads]
        parts = [self._workload(each) for each in self.applied]
        if release.hooks and release.spec.stages[release.applied_stage].purpose == "Hook":
            parts.append(self._hook())
        return parts

    def is_changed(self, document: Document) -> bool:
        old = self.before.get(key_of(document))
        return old is None or old.spec != document.spec

    def _hook(self) -> Part:
        ref = self.release.hooks[-1]
        target, job = Target(ref.kind, ref.name), self.world.get(Job, ref.uid)
        if job is None:
            return Part(target, failure=Failure(f"the hook {target} was deleted", target))
        pods = tuple(sorted(self.world.children(Pod, job.uid), key=lambda pod: pod.applied))
        if job.outcome and not job.outcome.succeeded:
            failure = last_exit(target, pods) or Failure(job.outcome.message, target)
            message = f"the hook {target} failed: {failure.message}"
            return Part(target, failure=Failure(message, target, failure.pod, failure.container))
        return Part(target, job.finished is not None, self._pod_failure(target, pods), pods)

    def _workload(self, document: Document) -> Part:
        target, live = Target(document.kind, document.name), find_live(self.world, document)
        if not isinstance(live, Workload):
            return Part(target, failure=Failure(f"{target} was deleted", target))
        if isinstance(live, Deployment):
            part = self._deployment(target, document, RolloutState(self.world, live, self.now))
        elif isinstance(live, StatefulSet):
            state = StatefulSetState(self.world, live, self.now)
            updated = not state.outdated or live.spec.update_strategy == "OnDelete"
            new = (pod for pod in state.pods.values() if revision_hash(pod) == live.latest.hash)
            part = Part(target, state.is_steady and updated and not live.requests, pods=tuple(new))
        else:
            pods = tuple(self.world.pods_of(live))
            available = sum(pod.ready and pod.active for pod in pods)
            part = Part(target, available >= live.requested_size.desired, pods=pods)
        if not self.is_changed(document):
            return part._replace(pods=())
        return part._replace(failure=part.failure or self._pod_failure(target, part.pods))

    def _deployment(self, target: Target, document: Document, rollout: RolloutState) -> Part:
        deployment, progress, new = rollout.deployment, rollout.progress, rollout.latest
        if not rollout.is_current:
            return Part(target)
        if rollout.idle and (self.release.failure or self.world.referrers(Deployment, deployment)):
            # It is going back to what has run before, or only lends its template to a Rollout.
            return Part(target, ready=True)
        pods = tuple(new.pods) if new else ()
        reason = ""
        if rollout.aborted:
            reason = f"was aborted: {progress.aborted}"
        elif run := rollout.inconclusive:
            reason = f"has an inconclusive analysis: {run.summary}"
        elif progress.stalled and progress.by > self.release.applied:
            reason = f"made no progress for {duration(rollout.spec.progress_deadline_seconds)}"
            reason += why_unready(pods)
        assert isinstance(document.spec, WorkloadSpec)
        needed = min(deployment.requested_size.desired, document.spec.size.desired or 1)
        is_up = not self.is_changed(document) or (new is not None and new.available >= needed)
        return Part(
            target,
            rollout.finished and is_up,
            Failure(f"{target} {reason}", target) if reason else None,
            pods,
            has_own_deadline=rollout.under_way and not progress.stalled,
        )

    def _pod_failure(self, target: Target, pods: Iterable[Pod]) -> Failure | None:
        for pod, name, status in containers(pod for pod in pods if pod.active):
            if status.waiting and status.waiting.reason in _CANNOT_START:
                message = (
                    f"{target} cannot start ({status.waiting.reason}): {status.waiting.message}"
                )
                return Failure(message, target, pod.ref, name)
            is_recent = status.exited_by and status.exited_by > self.release.applied
            if not (is_recent and has_crashed(pod, name, status)):
                continue
            crash = f"container {name} {status.last_exit}"
            if pod.template.metadata.annotations.get(RESTART) == "no" and not status.running:
                return Failure(f"{target} failed: {crash}", target, pod.ref, name)
            if status.restarts + (not status.running) >= MAX_CRASHES:
                return Failure(f"{target} keeps crashing: {crash}", target, pod.ref, name)
        return None


def containers(pods: Iterable[Pod]) -> Iterator[tuple[Pod, str, ContainerStatus]]:
    for pod in pods:
        yield from ((pod, name, status) for name, status in sorted(pod.status.containers.items()))


def has_crashed(pod: Pod, name: str, status: ContainerStatus) -> bool:
    """A container that is meant to keep running has crashed even if it exits with 0."""
    if status.last_exit is None:
        return False
    keeps_running = any(each.name == name for each in pod.template.spec.long_running)
    may_finish = pod.runs_a_job or RESTART in pod.template.metadata.annotations
    return status.last_exit.reason != "Completed" or (keeps_running and not may_finish)


def last_exit(target: Target, pods: Iterable[Pod]) -> Failure | None:
    """The crash of the last of these pods that has had one."""
    for pod, name, status in reversed(list(containers(pods))):
        if has_crashed(pod, name, status):
            return Failure(f"container {name} {status.last_exit}", target, pod.ref, name)
    return None


def why_unready(pods: Iterable[Pod]) -> str:
    """What holds up the first pod that says so, in parentheses."""
    for pod in pods:
        waiting = (status.waiting.message for _, _, status in containers([pod]) if status.waiting)
        if pod.active and (reason := pod.unplaced or next(waiting, "") or pod.status.unready):
            return f" ({pod.ref}: {reason})"
    return ""
