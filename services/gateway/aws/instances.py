"""An instance is a pod of an Auto Scaling group. Its id is `i-0` and the pod's uid."""

from typing import Annotated, Literal

from msgspec import Meta

from tidelog.services.gateway.aws import launch_configurations
from tidelog.services.gateway.aws.account import GROUP, Account
from tidelog.services.gateway.aws.documents import aws_name
from tidelog.services.gateway.aws.errors import ValidationError
from tidelog.services.gateway.aws.launch_templates import describe_specification
from tidelog.services.gateway.aws.pagination import Paged, by_name
from tidelog.services.gateway.aws.parameters import Name, Parameters
from tidelog.services.gateway.aws.protocols import Data
from tidelog.shared.manifests.diagnostics import quote
from tidelog.shared.model.base import Ref
from tidelog.shared.model.compute.launch_template import LaunchTemplate, LaunchTemplateRef
from tidelog.shared.model.compute.machine_image import MachineSpec
from tidelog.shared.model.compute.pod import Pod, Source
from tidelog.shared.model.log.inputs import Protect, SetHealth
from tidelog.shared.model.workloads.group import Group

_PREFIX = "i-0"


def instance_id(pod: Ref) -> str:
    return f"{_PREFIX}{pod.uid}"


def members(account: Account, group: Group) -> list[Pod]:
    return account.world.children(Pod, group.uid)


def instance(account: Account, given: str) -> tuple[Group, Pod]:
    """Find an instance by its id, or by its pod's name."""
    world = account.world
    pod = world.get(Pod, given.removeprefix(_PREFIX)) or account.find(Pod, "Pod", given)
    group = world.get(Group, pod.owner.uid) if pod and pod.owner else None
    if not (pod and group and (group.kind, group.namespace) == (GROUP, account.namespace)):
        raise ValidationError(f"Instance Id not found - no group has an instance {quote(given)}.")
    return group, pod


def describe_instance(account: Account, group: Group, pod: Pod) -> Data:
    check, status = group.spec.health_check, pod.status
    unready = check and check.readiness and status.unready and not pod.stop
    failed = pod.unhealthy or unready or (pod.finished and not pod.stop)
    state = "InService" if status.was_ready else "Pending"
    machine = _machine(account, pod)
    return {
        "InstanceId": instance_id(pod.ref),
        "InstanceType": (machine and machine.instance_type) or None,
        "AvailabilityZone": pod.zone or account.default_zone,
        "LifecycleState": "Terminating" if pod.stop else state,
        "HealthStatus": "Unhealthy" if failed else "Healthy",
        "ProtectedFromScaleIn": pod.protected,
        **(_launched_from(account, pod.source) if pod.source else {}),
    }


def _machine(account: Account, pod: Pod) -> MachineSpec | None:
    if pod.source is None or not (source := account.world.resources.get(pod.source.ref.uid)):
        return None
    data = source.spec
    if isinstance(source, LaunchTemplate):
        version = source.spec.find(str(pod.source.version))
        data = version and version.data
    return data if isinstance(data, MachineSpec) else None


def _launched_from(account: Account, source: Source) -> Data:
    name = source.ref.name
    if source.version is None:
        return {"LaunchConfigurationName": account.name_of(launch_configurations.KIND, name)}
    wanted = LaunchTemplateRef(name, str(source.version))
    return {"LaunchTemplate": describe_specification(account, wanted)}


class DescribeAutoScalingInstances(Paged, kw_only=True):
    instance_ids: tuple[Name, ...] = ()


async def describe_auto_scaling_instances(
    account: Account, given: DescribeAutoScalingInstances
) -> Data:
    wanted = set(given.instance_ids)
    found = (
        (group, pod)
        for group in account.all(Group, GROUP)
        for pod in members(account, group)
        if not wanted or wanted & {instance_id(pod.ref), pod.name}
    )
    page, token = given.page(found, lambda each: by_name(each[1].uid))
    return {"AutoScalingInstances": [_listed(account, *each) for each in page], "NextToken": token}


def _listed(account: Account, group: Group, pod: Pod) -> Data:
    """Here AWS gives HealthStatus in upper case, unlike in DescribeAutoScalingGroups."""
    described = describe_instance(account, group, pod)
    health = described["HealthStatus"].upper()
    return described | {"AutoScalingGroupName": aws_name(group), "HealthStatus": health}


class SetInstanceHealth(Parameters):
    instance_id: Name
    health_status: Literal["Healthy", "Unhealthy"]
    should_respect_grace_period: bool = True


async def set_instance_health(account: Account, given: SetInstanceHealth) -> None:
    _, pod = instance(account, given.instance_id)
    healthy, respect = given.health_status == "Healthy", given.should_respect_grace_period
    await account.send(SetHealth(pod.ref, healthy, respect, **account.sender()))


class SetInstanceProtection(Parameters):
    auto_scaling_group_name: Name
    instance_ids: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=50)]
    protected_from_scale_in: bool


async def set_instance_protection(account: Account, given: SetInstanceProtection) -> Data:
    group = account.group(given.auto_scaling_group_name)
    pods = [instance(account, each)[1] for each in given.instance_ids]
    for pod in pods:
        if pod.owner != group.ref:
            raise ValidationError(f"{instance_id(pod.ref)} is not in the group {aws_name(group)}.")
    for pod in pods:
        await account.send(Protect(pod.ref, given.protected_from_scale_in, **account.sender()))
    return {}
