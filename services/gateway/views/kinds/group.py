"""ReplicaSet and AutoScalingGroup."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from tidelog.services.gateway.views.kinds.workload import REVISION_PREFIXES, WorkloadView
from tidelog.services.gateway.views.page import Page, field, optional
from tidelog.services.gateway.views.refresh_progress import describe_refresh, phase, status_reason
from tidelog.services.gateway.views.view import Cells, Finding, Json, without_blanks
from tidelog.services.group_manager.group_state import GroupState
from tidelog.services.replay.history import History
from tidelog.shared.model.base import Labels
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.workloads.group import Group


class GroupView(WorkloadView[Group]):
    def annotations(self) -> Labels:
        group, revision = self.resource, self.resource.revision
        if not revision:
            return group.annotations
        prefix = REVISION_PREFIXES[group.owner.kind if group.owner else "Deployment"]
        return group.annotations | without_blanks(
            {
                f"{prefix}/desired-replicas": str(revision.replicas),
                f"{prefix}/max-replicas": str(revision.max_replicas),
                f"{prefix}/revision": str(revision.number),
                f"{prefix}/revision-history": ",".join(map(str, revision.earlier_numbers)),
            }
        )

    def replica_cells(self) -> Cells:
        pods = self.pods
        return {"DESIRED": pods.desired, "CURRENT": pods.current, "READY": pods.ready}

    def replica_lines(self) -> Page:
        phases = Counter(pod.status.phase for pod in self.world.pods_of(self.resource))
        return [
            field("Replicas", f"{self.pods.current} current / {self.pods.desired} desired"),
            field(
                "Pods Status",
                f"{phases['Running']} Running / {phases['Pending']} Waiting / "
                f"{phases['Succeeded']} Succeeded / {phases['Failed']} Failed",
            ),
        ]


class ReplicaSetView(GroupView):
    def row(self) -> tuple[Cells, Cells]:
        wide = self.template_cells() | {"SELECTOR": self.resource.spec.selector}
        return self.replica_cells(), wide


class AutoScalingGroupView(GroupView):
    has_activities = True

    @cached_property
    def state(self) -> GroupState:
        return GroupState(self.world, self.resource, self.now)

    def extra_status(self) -> Json:
        if not self.resource.refreshes:
            return {}
        refresh = self.resource.refreshes[-1]
        status = {
            "id": refresh.id,
            "status": refresh.status,
            "reason": status_reason(self.state, refresh),
            "percentageComplete": refresh.progress.percentage if refresh.progress else 0,
        }
        return {"instanceRefresh": status}

    def why_not(self, history: History) -> Iterator[Finding]:
        name, message = phase(self.state)
        if self.resource.refresh or name == "Degraded":
            yield Finding(self.resource, name, f"Is {name}: {message}.", name != "Progressing")
        yield from super().why_not(history)

    def live_spec(self) -> Json:
        size = self.resource.requested_size
        return {"desiredCapacity": size.desired, "minSize": size.minimum, "maxSize": size.maximum}

    def row(self) -> tuple[Cells, Cells]:
        spec, size = self.resource.spec, self.resource.requested_size
        template = spec.launch_template
        cells = self.replica_cells() | {"MIN": size.minimum, "MAX": size.maximum}
        return cells, {
            **self.template_cells(),
            "LAUNCH-CONFIGURATION": spec.launch_configuration
            or (template and f"{template.launch_template_name}:{template.version}"),
            "ZONES": ",".join(spec.zones),
        }

    def replica_lines(self) -> Page:
        spec, size = self.resource.spec, self.resource.requested_size
        health_check, policy, refreshes = None, spec.update_policy, self.resource.refreshes
        if check := spec.health_check:
            basis = "readiness" if check.readiness else "exit"
            health_check = f"{basis}, after {duration(check.grace)}"
        return [
            *super().replica_lines(),
            field("Min Size", size.minimum),
            field("Max Size", size.maximum),
            *optional("Launch Configuration", spec.launch_configuration),
            *optional("Launch Template", spec.launch_template),
            *optional("Update Policy", policy),
            *optional(
                "Instance Refresh", refreshes and describe_refresh(self.state, refreshes[-1])
            ),
            field("Availability Zones", ", ".join(spec.zones)),
            field("Default Cooldown", duration(spec.default_cooldown)),
            field("Health Check", health_check),
            field("Termination Policies", ", ".join(spec.termination_policies)),
            field("Suspended Processes", ", ".join(spec.suspended)),
            field("Protects New Pods", spec.protects_new_pods),
        ]
