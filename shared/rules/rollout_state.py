"""The state of a Deployment or Rollout: its ReplicaSets, their roles, and its current step."""

from functools import cached_property

from tidelog.shared.model.analysis.run import AnalysisRun
from tidelog.shared.model.base import EventId, Instant, Target
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.network.service import Service, Steering
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.workloads.deployment import Deployment, Idle, Progress
from tidelog.shared.model.workloads.group import Group, Revision
from tidelog.shared.model.workloads.strategies import Canary, Step
from tidelog.shared.model.world import World
from tidelog.shared.rules.releases.history import releases_with
from tidelog.shared.rules.scale_to_zero import can_wake


class Version:
    """One ReplicaSet, and its pods."""

    def __init__(self, world: World, deployment: Deployment, group: Group, now: Instant) -> None:
        self.group = group
        self.revision = group.revision or Revision(0, 0, 0)
        self.hash = group.labels.get(deployment.hash_label, "")
        self.size = group.size.desired
        self.pods = world.children(Pod, group.uid)
        self.active = sum(pod.active for pod in self.pods)
        times = (pod.available_from(deployment.spec.min_ready_seconds, now) for pod in self.pods)
        self.available_times = [time for time in times if time is not None]
        # Pods beyond a set's size are about to be stopped, and must not be counted on.
        self.available = min(self.size, sum(time <= now for time in self.available_times))

    @property
    def was_rolled_out(self) -> bool:
        """Whether its latest rollout finished. If not, it was aborted or overtaken, or goes on."""
        return self.revision.stable or self.revision.retired is not None

    @property
    def has_surplus(self) -> bool:
        """Whether it has more pods than its size. A pod and its replacement count as one."""
        active = {pod.uid: pod for pod in self.pods if pod.active}
        replaced = {pod.replaces.uid for pod in active.values() if pod.replaces}
        return len(active.keys() - replaced) > self.size


class RolloutState:
    def __init__(self, world: World, deployment: Deployment, now: Instant) -> None:
        self.world, self.deployment, self.now = world, deployment, now
        self.spec, self.strategy = deployment.spec, deployment.strategy
        self.replicas = deployment.size.desired
        self.limits = self.spec.strategy.limits(self.replicas)
        self.steps = self.strategy.all_steps
        self.progress = deployment.progress or Progress("", now, deployment.applied, now, now)
        groups = world.children(Group, deployment.uid)
        versions = (Version(world, deployment, group, now) for group in groups)
        self.versions = sorted(versions, key=lambda v: (v.group.created, v.revision.number))
        """Oldest first."""
        self.wanted = next((v for v in self.versions if self._has_template(v)), None)
        """The one with the spec's template. It is the latest, except just after a change."""
        numbered = (v for v in self.versions if 0 < v.revision.number == deployment.revision)
        self.latest = next(numbered, None)
        self.stable = next((v for v in self.versions if v.revision.stable), None)

    @cached_property
    def is_current(self) -> bool:
        """Whether the progress on record is about the spec as it is now."""
        if self.latest is None:
            # Deleting an aborted version's set must not start that version again.
            return self.aborted and self.progress.plan_hash == self.spec.plan_hash
        if self.latest is not self.wanted:
            return False
        return self.finished or self.progress.plan_hash == self.spec.plan_hash

    @property
    def finished(self) -> bool:
        return 0 < self.deployment.revision == self.deployment.rolled_out

    @property
    def aborted(self) -> bool:
        return bool(self.progress.aborted)

    @property
    def stays_aborted(self) -> bool:
        """It is aborted, and nothing has been applied since that would start it again."""
        return self.aborted and self.is_current

    @property
    def under_way(self) -> bool:
        return self.is_current and not (self.finished or self.aborted)

    @cached_property
    def idle(self) -> Idle:
        if self.replicas:
            return ""
        scalers = self.world.referrers(Scaler, self.deployment)
        return "Asleep" if any(can_wake(each, self.deployment) for each in scalers) else "Stopped"

    @property
    def proven(self) -> bool:
        """Whether the latest version is known to work, for a workload that has no pods to show."""
        return self.progress.proven or self.latest is self.stable

    @property
    def needs_trial(self) -> bool:
        """Whether it has no replicas, and runs one pod of the latest version until that is up."""
        idle = self.progress.idle
        is_due = bool(idle) and self.under_way and not self.spec.paused and not self.proven
        return is_due and (idle == "Asleep" or self.is_being_released)

    @cached_property
    def is_being_released(self) -> bool:
        """A Deployment that lends its template to a Rollout is released through that."""
        releases = releases_with(self.world, self.deployment)
        is_lent = self.world.referrers(Deployment, self.deployment)
        return not is_lent and any(each.phase == "Progressing" for each in releases)

    @property
    def waits_for_traffic(self) -> bool:
        """Whether what comes next judges the new version by its traffic, and it can have none."""
        if self.replicas or not self.candidate or self.progress.skip_steps:
            return False
        if isinstance(self.strategy, Canary):
            return bool(self.step or self.strategy.analysis)
        return bool(self.step and (self.step.pause or self.step.analysis))

    @property
    def target(self) -> Version | None:
        """The version that is to have every pod in the end."""
        return self.stable if self.aborted else self.latest

    @property
    def candidate(self) -> Version | None:
        """The canary or preview version. A first revision is not one, as none is stable yet."""
        has_candidate = self.stable and self.latest is not self.stable and not self.aborted
        return self.latest if has_candidate else None

    @property
    def step_index(self) -> int:
        if self.aborted:
            return 0
        if self.progress.skip_steps or not self.candidate:
            return len(self.steps)
        return min(self.progress.step, len(self.steps))

    @property
    def step(self) -> Step | None:
        on_steps = self.candidate and self.step_index < len(self.steps)
        return self.steps[self.step_index] if on_steps else None

    @property
    def steps_reached(self) -> tuple[Step, ...]:
        """The steps reached so far, the current one first. Empty once all are done."""
        return self.steps[self.step_index :: -1] if self.step else ()

    @property
    def weight(self) -> int:
        """The share of the traffic that the candidate should have."""
        if self.step is None:
            return self.strategy.out_of if self.candidate else 0
        return next((s.set_weight for s in self.steps_reached if s.set_weight is not None), 0)

    @property
    def cause(self) -> EventId:
        """The latest event that affects the sizes of the ReplicaSets."""
        moved = self.progress.by if self.is_current or self.spec.paused else self.deployment.applied
        return max(moved, self.deployment.sized_by)

    @cached_property
    def runs(self) -> dict[str, AnalysisRun]:
        """Its analysis runs by their keys, oldest first."""
        runs = self.world.children(AnalysisRun, self.deployment.uid)
        return {run.key: run for run in sorted(runs, key=lambda run: run.applied)}

    def run_key(self, step: int | None) -> str:
        """The key of a step's analysis in this attempt or, with no step, the background one's."""
        part = "background" if step is None else f"step-{step + 1}"
        return f"{self.deployment.revision}-{self.progress.attempt}-{part}"

    @property
    def current_runs(self) -> list[AnalysisRun]:
        """The current step's run and the background run, unless `promote --full` skips them."""
        if self.progress.skip_steps:
            return []
        keys = (self.run_key(self.step_index), self.run_key(None))
        return [self.runs[key] for key in keys if key in self.runs]

    @property
    def deciding_runs(self) -> list[AnalysisRun]:
        """The runs that decide whether the rollout continues."""
        return self.current_runs if self.under_way else []

    @property
    def inconclusive(self) -> AnalysisRun | None:
        return next((run for run in self.deciding_runs if run.phase == "Inconclusive"), None)

    @property
    def pending_analysis(self) -> AnalysisRun | None:
        """The background run, if the rollout is at its last step and the run has yet to succeed."""
        run = self.runs.get(self.run_key(None))
        at_the_end = self.step_index >= len(self.steps) - 1 and run in self.deciding_runs
        return run if run and at_the_end and run.phase == "Running" and not run.has_passed else None

    @property
    def pods(self) -> list[Pod]:
        return [pod for version in self.versions for pod in version.pods]

    @property
    def due_for_restart(self) -> list[Pod]:
        """A later change of template cancels a restart, as that replaces the pods anyway."""
        time, begun = self.spec.restart_at, self.deployment.restarting
        if time is None:
            return []
        order = sorted(self.versions, key=lambda v: (v is not self.stable, v is not self.latest))
        pods = [pod for version in order for pod in version.pods if pod.active]
        old = [pod for pod in pods if pod.created < time]
        if not begun or begun.time != time:
            return old if self.progress.started <= time <= self.now else []
        due = pods if begun.by_command else old
        return [] if begun.cancelled else [pod for pod in due if pod.applied < begun.began]

    @property
    def missing_services(self) -> list[str]:
        """The Services that it names but does not control. A rollout waits for them."""
        return [name for name in self.strategy.services.values() if not self.steering(name)]

    def is_full(self, version: Version) -> bool:
        return version.size == version.available == self.replicas

    def version(self, digest: str | None) -> Version | None:
        return next((version for version in self.versions if version.hash == digest), None)

    def service(self, name: str) -> Service | None:
        return self.world.find(Service, self.deployment.namespace, Target("Service", name))

    def steering(self, name: str) -> Steering | None:
        """How it routes a Service's traffic, or None if it does not control that Service."""
        steering = service.steering if (service := self.service(name)) else None
        return steering if steering and steering.rollout == self.deployment.ref else None

    def _has_template(self, version: Version) -> bool:
        """The templates are compared, hash label aside. The hash itself only names the set."""
        ours, theirs = self.spec.template, version.group.spec.template
        unhashed = {self.deployment.hash_label: ""}
        return theirs is not None and (
            theirs.spec == ours.spec
            and theirs.pins == ours.pins
            and theirs.metadata.annotations == ours.metadata.annotations
            and theirs.metadata.labels | unhashed == ours.metadata.labels | unhashed
        )
