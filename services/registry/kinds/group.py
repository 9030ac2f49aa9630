"""ReplicaSets and AutoScalingGroups."""

from collections.abc import Iterator
from collections.abc import Set as AbstractSet

from msgspec.structs import replace

from tidelog.services.registry.common_checks import missing_reference
from tidelog.services.registry.kinds.base import Deletions
from tidelog.services.registry.kinds.workload import WorkloadRules, selector_errors
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.base import Target, Uid
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.launch_template import LaunchTemplateSpec
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.document import Document
from tidelog.shared.model.events.registry import Updated
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group, GroupSpec
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision
from tidelog.shared.rules.rollout_state import RolloutState


def save_refreshed_template(group: Group) -> Decision:
    """Once a refresh has succeeded, its desired configuration goes into the spec."""
    if group.unsaved_template is None:
        return Decision()
    spec = replace(group.spec, launch_template=group.unsaved_template, launch_configuration=None)
    cause = group.refreshes[-1].because
    return Decision([Updated(spec, ("launchTemplate",), resource=group.ref, cause=cause)])


class GroupRules(WorkloadRules[Group, GroupSpec]):
    def pod_template(self, spec: GroupSpec) -> PodTemplate | None:
        return spec.template

    def resolve_references(self, plan: Plan, document: Document, spec: GroupSpec) -> GroupSpec:
        """Release 0.1.0 stored a stack's launch template as a LaunchConfiguration."""
        wanted, namespace = spec.launch_template, document.namespace
        if wanted and not plan.has(namespace, wanted.target):
            name = wanted.launch_template_name
            if plan.has(namespace, Target("LaunchConfiguration", name)):
                return replace(spec, launch_template=None, launch_configuration=name)
        return spec

    def immutable_field_errors(self, old: Group, spec: GroupSpec) -> Iterator[Finding]:
        yield from selector_errors(old, old.spec.selector, spec.selector)
        before = old.spec.launch_configuration, old.spec.launch_template
        moves = before != (spec.launch_configuration, spec.launch_template)
        if moves and old.refresh and (desired := old.refresh.launch_template):
            yield "spec.launchTemplate", f"a refresh is moving it to {desired}. Cancel that first"

    def errors(self, plan: Plan, document: Document, spec: GroupSpec) -> Iterator[Finding]:
        yield from super().errors(plan, document, spec)
        if spec.launch_configuration:
            target = Target("LaunchConfiguration", spec.launch_configuration)
            yield from missing_reference(
                plan, "spec.launchConfigurationName", document.namespace, target
            )
        if wanted := spec.launch_template:
            found = next(plan.specs(document.namespace, wanted.target), None)
            field = "spec.launchTemplate"
            if not isinstance(found, LaunchTemplateSpec):
                yield from missing_reference(
                    plan, f"{field}.launchTemplateName", document.namespace, wanted.target
                )
            elif found.find(wanted.version) is None:
                latest = found.latest.number
                yield f"{field}.version", f"there is no {wanted}. The latest is {latest}"

    def warnings(self, plan: Plan, document: Document, spec: GroupSpec) -> Iterator[Finding]:
        yield from super().warnings(plan, document, spec)
        host_zones = {host.spec.zone for host in plan.world.all(Host)}
        for index, zone in enumerate(spec.zones):
            if zone not in host_zones:
                yield (
                    f"spec.availabilityZones[{index}]",
                    f"no host is in {zone}. It is kept as a label, and its pods run on any host",
                )

    def still_running_errors(self, world: World, resource: Group) -> Iterator[str]:
        """As in AWS, an AutoScalingGroup has to be scaled to zero before it is deleted."""
        if not resource.spec.guards_deletion:
            return
        if resource.requested_size.desired == 0 and not resource.blocked:
            return  # Any pods that remain are about to be stopped.
        if pods := sum(pod.stop is None for pod in world.children(Pod, resource.uid)):
            where = "" if resource.namespace == "default" else f" -n {resource.namespace}"
            yield (
                f"{resource.ref} still has {count(pods, 'pod')}. First run `tidelog scale asg "
                f"{resource.name}{where} --min 0 --replicas 0`, then delete the group, then "
                "its launch configuration; or use --force"
            )

    def in_use_errors(
        self, world: World, resource: Group, deletions: Deletions, updated: AbstractSet[Uid]
    ) -> Iterator[str]:
        """An unfinished or aborted rollout needs its stable ReplicaSet to fall back on."""
        if not resource.owner or resource.owner.uid in deletions:
            return
        deployment = world.get(Deployment, resource.owner.uid)
        if deployment is None:
            return
        rollout = RolloutState(world, deployment, now=0)
        if (
            not rollout.stable
            or rollout.stable.group is not resource
            or rollout.wanted is rollout.stable
        ):
            return
        what = f"{resource.ref} is the stable version of {deployment.ref}"
        if rollout.stays_aborted:
            yield f"{what}, which is aborted and has no other to run. First apply one that works"
        elif deployment.kind == "Rollout":
            yield (
                f"{what}. Without it, the new version takes over with no steps and no analysis. "
                "First let the rollout finish, or undo it"
            )
