"""A Deployment or a Rollout: a workload with a ReplicaSet for each version, and a strategy."""

from typing import Literal, Self

from msgspec import field
from msgspec.structs import replace

from tidelog.shared.model.base import (
    EventId,
    Instant,
    Lookup,
    Seconds,
    Stamp,
    Target,
    Value,
    derive_uid,
)
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.compute.pod_template import PodSpec, PodTemplate
from tidelog.shared.model.log.codec import canonical
from tidelog.shared.model.network.service import ROLLOUT_HASH_LABEL
from tidelog.shared.model.workloads.group import TEMPLATE_HASH_LABEL, Workload, WorkloadSpec
from tidelog.shared.model.workloads.strategies import AnyStrategy, Canary, Recreate, RollingUpdate

AUTO_ROLLBACK = "tidelog.io/auto-rollback"
CHANGE_CAUSE = "kubernetes.io/change-cause"
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"

NO_TEMPLATE = PodTemplate(PodSpec(containers=()))
"""The placeholder template of a Rollout with a workloadRef. The registry fills in the real one."""


class WorkloadRef(Value):
    """The Deployment that a Rollout takes its template from."""

    name: str
    api_version: str = "apps/v1"
    kind: Literal["Deployment"] = "Deployment"
    scale_down: Literal["never", "onsuccess", "progressively"] = "never"

    @property
    def target(self) -> Target:
        return Target(self.kind, self.name)


class DeploymentSpec(WorkloadSpec):
    template: PodTemplate
    selector: Selector
    strategy: AnyStrategy = RollingUpdate()
    revision_history_limit: int = 10
    progress_deadline_seconds: int = 600
    progress_deadline_abort: bool = False
    paused: bool | None = None
    paused_by_command: bool = False
    """If set, applying a file that does not mention `paused` leaves it paused."""
    restart_at: Instant | None = None
    rollback_window: int = 0
    workload_ref: WorkloadRef | None = None
    successful_runs_kept: int = 5
    unsuccessful_runs_kept: int = 5
    explicit_rolling_update: bool = False
    """Whether a lone writer's manifest spells out RollingUpdate. It is False for any other."""

    @property
    def split_services(self) -> tuple[str, ...]:
        return self.strategy.split_services if isinstance(self.strategy, Canary) else ()

    @property
    def asks_for_overlap(self) -> bool:
        """Whether the user chose to have two versions run at once, even with one replica."""
        strategy = self.strategy
        if isinstance(strategy, RollingUpdate):
            chosen = self.explicit_rolling_update or strategy != RollingUpdate()
            return chosen and strategy.limits(1).surge > 0
        return not isinstance(strategy, Recreate)

    @property
    def declares_lone_writer(self) -> bool:
        return self.size.desired in {None, 1} and self.template.spec.writes_data

    @property
    def plan_hash(self) -> str:
        """A hash of the template and the steps. A change to either restarts the rollout."""
        return derive_uid(canonical((self.template, self.strategy.all_steps)))


Idle = Literal["", "Asleep", "Stopped"]
"""Why a workload has no replicas: an autoscaler will wake it, or a user has to. Empty otherwise."""


class Progress(Value):
    """How far the latest revision has come."""

    plan_hash: str = field(name="course")
    started: Instant
    by: EventId
    """The latest event that advanced or stopped it."""
    since: Instant
    """When it reached its step, or was aborted."""
    last_progress: Instant = field(name="moved")
    """When it last made progress. The progress deadline counts from here."""
    step: int = 0
    """From 0. Past the last step, the new version takes over."""
    attempt: int = 1
    """Each attempt runs its analyses afresh."""
    most_ready: int = 0
    skip_steps: bool = field(default=False, name="hurried")
    """Its remaining steps and all analysis are skipped."""
    paused: bool = False
    stalled: bool = False
    aborted: str = ""
    """Why it was aborted. Empty if it was not."""
    idle: Idle = ""
    elapsed: Seconds = 0
    """While it is idle, how long it had been at its step. Idle time is no part of a pause."""
    proven: bool = False
    """A pod of it was available while the workload was idle."""


class Restarting(Value):
    """A restart in progress. It tells old pods from new by log order, not by clocks."""

    time: Instant
    """The spec's restartAt."""
    began: EventId
    """The command, or else the first stop. A pod that the log shows after this is new."""
    by_command: bool = False
    """If set, it restarts every pod that existed, and not only those older than `time`."""
    cancelled: bool = False


class Deployment(Workload, kw_only=True):
    spec: DeploymentSpec
    revision: int = 0
    """The highest revision number that it has assigned."""
    rolled_out: int = 0
    """The latest revision to have replaced all the others."""
    progress: Progress | None = None
    restarting: Restarting | None = None

    def update(
        self, spec: DeploymentSpec, changed: tuple[str, ...], at: Stamp, world: Lookup
    ) -> Self:
        updated = super().update(spec, changed, at, world)
        # `rollout restart` sets restartAt to the time of its own commit.
        if "restartAt" in changed and spec.restart_at == at.time:
            return replace(updated, restarting=Restarting(at.time, at.id, by_command=True))
        return updated

    @property
    def strategy(self) -> AnyStrategy:
        """The strategy in effect: a lone writer is recreated, unless it asks for an overlap."""
        is_lone_writer = self.size.desired <= 1 and self.spec.template.spec.writes_data
        return (
            Recreate() if is_lone_writer and not self.spec.asks_for_overlap else self.spec.strategy
        )

    @property
    def hash_label(self) -> str:
        return ROLLOUT_HASH_LABEL if self.kind == "Rollout" else TEMPLATE_HASH_LABEL

    def uses(self) -> tuple[Target, ...]:
        services = (Target("Service", name) for name in self.spec.strategy.services.values())
        reference = self.spec.workload_ref
        return (*services, *([reference.target] if reference else ()))
