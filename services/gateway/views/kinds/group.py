"""ReplicaSet and AutoScalingGroup."""

from collections import Counter

from tidelog.services.gateway.views.kinds.workload import REVISION_PREFIXES, WorkloadView
from tidelog.services.gateway.views.page import Page, field
from tidelog.services.gateway.views.view import Cells, Json, without_blanks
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

    def live_spec(self) -> Json:
        size = self.resource.requested_size
        return {"desiredCapacity": size.desired, "minSize": size.minimum, "maxSize": size.maximum}

    def row(self) -> tuple[Cells, Cells]:
        spec, size = self.resource.spec, self.resource.requested_size
        cells = self.replica_cells() | {"MIN": size.minimum, "MAX": size.maximum}
        return cells, {
            **self.template_cells(),
            "LAUNCH-CONFIGURATION": spec.launch_configuration,
            "ZONES": ",".join(spec.zones),
        }

    def replica_lines(self) -> Page:
        spec, size = self.resource.spec, self.resource.requested_size
        health_check = None
        if check := spec.health_check:
            basis = "readiness" if check.readiness else "exit"
            health_check = f"{basis}, after {duration(check.grace)}"
        return [
            *super().replica_lines(),
            field("Min Size", size.minimum),
            field("Max Size", size.maximum),
            field("Launch Configuration", spec.launch_configuration),
            field("Availability Zones", ", ".join(spec.zones)),
            field("Default Cooldown", duration(spec.default_cooldown)),
            field("Health Check", health_check),
            field("Termination Policies", ", ".join(spec.termination_policies)),
            field("Suspended Processes", ", ".join(spec.suspended)),
            field("Protects New Pods", spec.protects_new_pods),
        ]
