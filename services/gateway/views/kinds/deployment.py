"""Deployment and Rollout."""

from collections.abc import Iterator
from functools import cached_property

from tidelog.services.gateway.views.kinds.workload import (
    REVISION_PREFIXES,
    Counts,
    WorkloadView,
    counts,
)
from tidelog.services.gateway.views.page import Page, field
from tidelog.services.gateway.views.pod_template import container_cells
from tidelog.services.gateway.views.rollout_progress import (
    rollout_cells,
    rollout_lines,
    rollout_phase,
    rollout_status,
    strategy_name,
)
from tidelog.services.gateway.views.view import Cells, Finding, Json, condition
from tidelog.services.replay.history import History
from tidelog.shared.model.base import Labels
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.workloads.strategies import RollingUpdate
from tidelog.shared.rules.rollout_state import RolloutState


class DeploymentView(WorkloadView[Deployment]):
    @cached_property
    def rollout_state(self) -> RolloutState:
        return RolloutState(self.world, self.resource, self.now)

    @property
    def updated_replicas(self) -> int:
        return self.rollout_state.wanted.active if self.rollout_state.wanted else 0

    def annotations(self) -> Labels:
        deployment = self.resource
        if not deployment.revision:
            return deployment.annotations
        key = f"{REVISION_PREFIXES[deployment.kind]}/revision"
        return deployment.annotations | {key: str(deployment.revision)}

    def extra_status(self) -> Json:
        return {
            "updatedReplicas": self.updated_replicas,
            "unavailableReplicas": self.pods.unavailable,
            "conditions": [_available(self.resource, self.pods), _progressing(self.rollout_state)],
        }

    def row(self) -> tuple[Cells, Cells]:
        return {
            "READY": f"{self.pods.ready}/{self.pods.desired}",
            "UP-TO-DATE": self.updated_replicas,
            "AVAILABLE": self.pods.available,
        }, self.template_cells() | {"SELECTOR": self.resource.spec.selector}

    def template_cells(self) -> Cells:
        """After an abort, the spec still names the aborted version, but the stable one serves."""
        rollout = self.rollout_state
        if rollout.stays_aborted and rollout.stable:
            return container_cells(rollout.stable.group.spec.template)
        return super().template_cells()

    def page(self) -> Page:
        newest = self.rollout_state.wanted.group if self.rollout_state.wanted else None
        older = (g for g in self.world.children(Group, self.resource.uid) if g is not newest)
        return [
            *super().page(),
            field("OldReplicaSets", ", ".join(map(self._replica_set, older))),
            field("NewReplicaSet", newest and self._replica_set(newest)),
        ]

    def _replica_set(self, group: Group) -> str:
        pods = counts(self.world, group, self.now)
        return f"{group.name} ({pods.current}/{pods.desired} replicas created)"

    def replica_lines(self) -> Page:
        pods, strategy = self.pods, self.rollout_state.strategy
        lines = [
            field(
                "Replicas",
                f"{pods.desired} desired | {self.updated_replicas} updated | {pods.current} total"
                f" | {pods.available} available | {pods.unavailable} unavailable",
            ),
            field("StrategyType", strategy_name(self.rollout_state)),
            field("MinReadySeconds", self.resource.spec.min_ready_seconds),
        ]
        if isinstance(strategy, RollingUpdate):
            limits = f"{strategy.max_unavailable} max unavailable, {strategy.max_surge} max surge"
            lines.append(field("RollingUpdateStrategy", limits))
        return lines + rollout_lines(self.rollout_state)

    def why_not(self, history: History) -> Iterator[Finding]:
        phase, message = rollout_phase(self.rollout_state)
        if phase != "Healthy":
            obstacle = phase != "Progressing"
            yield Finding(self.resource, phase, f"Is {phase}: {message}.", obstacle)
        yield from super().why_not(history)


class RolloutView(DeploymentView):
    def extra_status(self) -> Json:
        return rollout_status(self.rollout_state) | super().extra_status()

    def row(self) -> tuple[Cells, Cells]:
        cells, wide = super().row()
        return cells | rollout_cells(self.rollout_state), wide


def _available(deployment: Deployment, pods: Counts) -> Json:
    enough = pods.available >= deployment.spec.strategy.limits(pods.desired).fewest_available
    reason = "MinimumReplicasAvailable" if enough else "MinimumReplicasUnavailable"
    return condition("Available", enough, reason)


def _progressing(rollout: RolloutState) -> Json:
    kind, (phase, message) = rollout.deployment.kind, rollout_phase(rollout)
    if phase == "Degraded":
        reason = "ProgressDeadlineExceeded" if rollout.progress.stalled else "RolloutAborted"
        return condition("Progressing", is_true=False, reason=reason, message=message)
    if phase == "Paused" or rollout.spec.paused:
        return condition("Progressing", is_true=None, reason=f"{kind}Paused", message=message)
    done = rollout.is_current and rollout.finished
    reason = "NewReplicaSetAvailable" if done else "ReplicaSetUpdated"
    return condition("Progressing", is_true=True, reason=reason, message=message)
