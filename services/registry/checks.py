"""What can be wrong with a document, given the world. The manifest reader has checked the rest."""

from collections.abc import Iterator

from msgspec.structs import replace

from tidelog.services.registry import alarms, deployments, schedules, services, stacks
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.alarms.alarm import BaseAlarmSpec
from tidelog.shared.model.base import Resource, Target
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.machine_image import MachineSpec
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import PodSpec, PodTemplate, TemplateSpec
from tidelog.shared.model.config.stack import Stack, StackSpec
from tidelog.shared.model.log.inputs import Document
from tidelog.shared.model.network.service import ServiceSpec
from tidelog.shared.model.scaling.autoscaler import AutoscalerSpec
from tidelog.shared.model.scaling.policy import PolicySpec
from tidelog.shared.model.scaling.scheduled_action import ScheduleSpec
from tidelog.shared.model.workloads.deployment import DeploymentSpec
from tidelog.shared.model.workloads.group import GroupSpec, WorkloadSpec


def errors(plan: Plan, document: Document) -> Iterator[Finding]:
    spec, namespace = document.spec, document.namespace
    if plan.is_repeated(document):
        yield "metadata.name", f"{document.kind}/{document.name} is given twice"
    if old := plan.existing(document):
        yield from _forbidden_changes(old, document)
    if isinstance(spec, WorkloadSpec):
        yield from _workload_errors(plan, namespace, spec)
    if isinstance(spec, DeploymentSpec):
        yield from deployments.errors(plan, document, spec)
    if isinstance(spec, ScheduleSpec):
        yield from schedules.errors(plan, document, spec)
    if isinstance(spec, PolicySpec | ScheduleSpec):
        yield from _missing(plan, "spec.target", namespace, spec.target)
        yield from _managed(plan, "spec.target", namespace, spec.target)
    if isinstance(spec, AutoscalerSpec):
        yield from _managed(plan, "spec.scaleTargetRef", namespace, spec.target)
    if isinstance(spec, BaseAlarmSpec):
        yield from alarms.errors(plan, document, spec)


def stack_errors(named: str, plan: Plan, document: Document) -> Iterator[Finding]:
    old, spec = plan.existing(document), document.spec
    if isinstance(spec, StackSpec):
        yield from (("", rival) for rival in stacks.rivals(plan.world, document, spec))
        # Many files are called template.yaml, and the second must not wipe out the first.
        if (
            isinstance(old, Stack)
            and not named
            and old.spec.keys
            and old.spec.keys.isdisjoint(spec.keys)
        ):
            yield (
                "",
                (
                    f"{old.ref} has none of these resources, and would lose all of its own. "
                    f"Choose another name with --stack, or give --stack {old.name} if that is meant"
                ),
            )
    elif old and (ours := plan.stack_of(document)):
        theirs = stacks.holder(plan.world, old)
        if theirs and ours != theirs.name:
            yield "metadata.name", f"{old.ref} belongs to {theirs.ref}. Give it another name"


def _stack_warnings(plan: Plan, document: Document) -> Iterator[Finding]:
    if old := plan.existing(document):
        ours, theirs = plan.stack_of(document), stacks.holder(plan.world, old)
        if ours and not theirs:
            yield "metadata.name", f"{old.ref} exists, and now belongs to the stack {ours}"
        elif theirs and not ours and old.spec != document.spec:
            yield "metadata.name", f"{old.ref} belongs to {theirs.ref}, whose next apply resets it"


def warnings(plan: Plan, document: Document) -> Iterator[Finding]:
    spec = document.spec
    yield from _stack_warnings(plan, document)
    yield from _placement_warnings(plan, document)
    if isinstance(spec, BaseAlarmSpec):
        yield from alarms.warnings(plan, document, spec)
    if isinstance(spec, AutoscalerSpec) and not plan.has(document.namespace, spec.target):
        absent = plan.absence(document.namespace, spec.target)
        yield "spec.scaleTargetRef", f"{absent}. Until there is, it does nothing"
    if isinstance(spec, DeploymentSpec):
        yield from deployments.warnings(plan, document, spec)
    if isinstance(spec, ScheduleSpec):
        yield from schedules.warnings(plan, spec)
    if isinstance(spec, ServiceSpec):
        yield from services.warnings(plan, document.namespace, spec)
    if isinstance(spec, MachineSpec) and not any(
        plan.has(document.namespace, image) for image in spec.images
    ):
        yield "spec.imageId", spec.lack
    if isinstance(spec, GroupSpec):
        declared = {host.spec.zone for host in plan.world.all(Host)}
        for index, zone in enumerate(spec.zones):
            if zone not in declared:
                yield (
                    f"spec.availabilityZones[{index}]",
                    f"no host is in {zone}. It is kept as a label, and its pods run on any host",
                )


def _placement_warnings(plan: Plan, document: Document) -> Iterator[Finding]:
    """A manifest from a cluster may well ask for that cluster's nodes."""
    if not isinstance(template := getattr(document.spec, "template", None), PodTemplate):
        return
    pod, hosts = template.spec, plan.world.all(Host)
    path = "spec" if document.kind == "Pod" else "spec.template.spec"
    waits = "so its pods wait until one does. Remove it, or see `tidelog get hosts --show-labels`"
    if pod.node_name and all(host.name != pod.node_name for host in hosts):
        yield f"{path}.nodeName", f"no host has that name, {waits}"
    wanted = pod.node_selector.items()
    if wanted and not any(wanted <= host.all_labels.items() for host in hosts):
        yield f"{path}.nodeSelector", f"no host has those labels, {waits}"


def _forbidden_changes(old: Resource, document: Document) -> Iterator[Finding]:
    spec = document.spec
    if isinstance(old, Pod) and isinstance(spec, TemplateSpec):
        if old.stop:
            yield "metadata.name", f"{old.ref} is still stopping. Apply it again once it is gone"
        elif spec.template.spec not in (old.template.spec, _as_shown(old)):
            yield "spec", f"what a pod runs cannot change. Delete {old.ref} first"
    elif old.owner:
        yield "metadata.name", f"{old.ref} belongs to {old.owner}. Apply that instead"
    elif isinstance(spec, GroupSpec | DeploymentSpec) and spec.selector != old.spec.selector:
        yield (
            "spec.selector",
            f"it cannot change from {old.spec.selector}. Delete {old.ref} first, or use a new name",
        )


def _as_shown(pod: Pod) -> PodSpec:
    """`get -o yaml` adds the host, and what it prints can be applied."""
    return replace(pod.template.spec, node_name=pod.host or "")


def _workload_errors(plan: Plan, namespace: str, spec: WorkloadSpec) -> Iterator[Finding]:
    limit = plan.settings.max_pods_per_group
    if max(spec.size.desired or 0, spec.size.maximum or 0) > limit:
        field = "spec.replicas" if spec.size.maximum is None else "spec.maxSize"
        yield field, f"at most {count(limit, 'pod')} are allowed (the setting maxPodsPerGroup)"
    if isinstance(spec, GroupSpec) and spec.launch_configuration:
        used = Target("LaunchConfiguration", spec.launch_configuration)
        yield from _missing(plan, "spec.launchConfigurationName", namespace, used)


def _managed(plan: Plan, field: str, namespace: str, used: Target) -> Iterator[Finding]:
    if (target := plan.world.find(Resource, namespace, used)) and target.owner:
        yield field, f"{target.owner} sets the size of {target.ref}. Target that instead"


def _missing(plan: Plan, field: str, namespace: str, used: Target) -> Iterator[Finding]:
    if not plan.has(namespace, used):
        yield field, plan.absence(namespace, used)
