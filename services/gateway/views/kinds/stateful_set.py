"""StatefulSet, and the progress of its update."""

from collections.abc import Iterator
from functools import cached_property

from tidelog.services.gateway.views.kinds.group import GroupView
from tidelog.services.gateway.views.kinds.pod import explanation, pod_summaries
from tidelog.services.gateway.views.page import Page, field, optional, table
from tidelog.services.gateway.views.pod_template import images_or_commands
from tidelog.services.gateway.views.rollout_progress import RolloutPhase
from tidelog.services.gateway.views.view import Cells, Finding, Json, without_blanks
from tidelog.services.replay.history import History
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.workloads.stateful_set import (
    StatefulSet,
    TemplateRevision,
    revision_hash,
)
from tidelog.shared.rules.stateful_set_state import StatefulSetState


class StatefulSetView(GroupView):
    resource: StatefulSet

    @cached_property
    def state(self) -> StatefulSetState:
        return StatefulSetState(self.world, self.resource, self.now)

    def pods_of(self, revision: TemplateRevision) -> list[Pod]:
        return [pod for pod in self.state.pods.values() if revision_hash(pod) == revision.hash]

    def _name(self, revision: TemplateRevision) -> str:
        return f"{self.resource.name}-{revision.hash}"

    def extra_status(self) -> Json:
        stable, latest = self.resource.stable, self.resource.latest
        return {
            "currentReplicas": sum(pod.active for pod in self.pods_of(stable)),
            "updatedReplicas": sum(pod.active for pod in self.pods_of(latest)),
            "currentRevision": self._name(stable),
            "updateRevision": self._name(latest),
        }

    def row(self) -> tuple[Cells, Cells]:
        return {"READY": f"{self.pods.ready}/{self.pods.desired}"}, self.template_cells()

    def replica_lines(self) -> Page:
        spec, (phase, message) = self.resource.spec, self.phase()
        claims = [
            (each.name, each.spec.storage, ",".join(each.spec.access_modes))
            for each in spec.claim_templates
        ]
        return [
            *super().replica_lines(),
            *optional("Service Name", spec.service_name),
            field("Pod Management", spec.pod_management_policy),
            field("Update Strategy", spec.update_strategy),
            *optional("Partition", spec.partition),
            field("Status", phase),
            field("Message", message),
            *table("Volume Claims", ("Name", "Capacity", "Access Modes"), claims),
        ]

    def why_not(self, history: History) -> Iterator[Finding]:
        phase, message = self.phase()
        if phase != "Healthy":
            yield Finding(self.resource, phase, f"Is {phase}: {message}.", phase != "Progressing")
        yield from super().why_not(history)

    def phase(self) -> RolloutPhase:
        state, stateful_set = self.state, self.resource
        number, outdated = stateful_set.latest.number, count(len(state.outdated), "pod")
        if state.unavailable:
            return RolloutPhase("Progressing", self._waiting_for(state.unavailable[0]))
        if state.surplus or stateful_set.requests:
            return RolloutPhase("Progressing", f"scaling to {count(self.pods.desired, 'pod')}")
        if state.outdated and stateful_set.spec.update_strategy == "OnDelete":
            return RolloutPhase("Paused", f"{outdated} to update: with OnDelete, delete each one")
        if state.outdated:
            return RolloutPhase("Progressing", f"{outdated} yet to be updated")
        if held := len(state.pods) - len(self.pods_of(stateful_set.latest)):
            message = (
                f"revision {number} is rolled out. The partition holds back {count(held, 'pod')}"
            )
            return RolloutPhase("Healthy", message)
        return RolloutPhase("Healthy", f"revision {number} is rolled out")

    def _waiting_for(self, ordinal: int) -> str:
        pod, name = self.state.pods.get(ordinal), self.resource.pod_name(ordinal)
        if pod is None or pod.stop:
            blocked = self.resource.blocked
            return blocked or f"waiting for Pod/{name} to {'stop' if pod else 'be created'}"
        reason = explanation(self.world, pod)
        return f"waiting for {pod.ref} to be available{reason and f': {reason}'}"

    def progress(self) -> Json:
        """What `rollout status` and `rollout history` show, in the same shape as a Deployment's."""
        stateful_set, (phase, message) = self.resource, self.phase()
        updated = len(self.pods_of(stateful_set.latest))
        return {
            "kind": stateful_set.kind,
            "namespace": stateful_set.namespace,
            "name": stateful_set.name,
            "phase": phase,
            "message": message,
            "revision": stateful_set.latest.number,
            "strategy": stateful_set.spec.update_strategy,
            "setWeight": 100,
            "actualWeight": 100 * updated / max(1, len(self.state.pods)),
            "steps": [],
            "analysisRuns": [],
            "revisions": [self._revision(each) for each in reversed(stateful_set.revisions)],
        }

    def _revision(self, revision: TemplateRevision) -> Json:
        world, stateful_set, pods = self.world, self.resource, self.pods_of(revision)
        unavailable = set(map(stateful_set.pod_name, self.state.unavailable))
        return without_blanks({"changeCause": stateful_set.change_cause_of(revision)}) | {
            "revision": revision.number,
            "replicaSet": self._name(revision),
            "role": stateful_set.role_of(revision),
            "runs": images_or_commands(revision.template),
            "replicas": len(pods),
            "availableReplicas": sum(pod.active and pod.name not in unavailable for pod in pods),
            "pods": pod_summaries(world, pods),
        }
