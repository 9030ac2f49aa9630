"""Auto Scaling groups: their settings, their size and their suspended processes."""

from collections.abc import Callable
from math import ceil
from typing import Annotated, Literal, get_args

from msgspec import Meta, field
from msgspec.structs import replace

from tidelog.services.gateway.aws import launch_configurations
from tidelog.services.gateway.aws.account import GROUP, Account, refusal
from tidelog.services.gateway.aws.documents import (
    as_document,
    as_fields,
    aws_name,
    keeping,
    revised,
    unused,
)
from tidelog.services.gateway.aws.errors import AwsError, Invalid
from tidelog.services.gateway.aws.group_tags import described_tags, filtered
from tidelog.services.gateway.aws.instances import described_instance, members
from tidelog.services.gateway.aws.paging import Paged, by_name
from tidelog.services.gateway.aws.parameters import (
    Count,
    Filter,
    Name,
    Parameters,
    Text,
    Texts,
    as_time,
    part_of,
)
from tidelog.services.gateway.aws.protocols import Data
from tidelog.services.gateway.aws.tagging import GroupTag, tagged
from tidelog.services.policy.simple_and_step import cooling
from tidelog.shared.model.common import arns
from tidelog.shared.model.common.arns import AWS_UNUSED, local_name
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import Delete, Document, Scale
from tidelog.shared.model.workloads.group import (
    Group,
    HealthCheck,
    Process,
    Resize,
    TerminationPolicy,
)
from tidelog.shared.rules import resize as sizing


class MaintenancePolicy(Parameters):
    """-1 clears either."""

    min_healthy_percentage: Annotated[int, Meta(ge=-1, le=100)] | None = None
    max_healthy_percentage: Annotated[int, Meta(ge=-1, le=200)] | None = None


class _Unused(Parameters, kw_only=True):
    subnets: Text | None = field(default=None, name="VPCZoneIdentifier")
    availability_zone_ids: Texts | None = None
    load_balancer_names: Texts | None = None
    target_groups: Texts | None = field(default=None, name="TargetGroupARNs")
    placement_group: Text | None = None
    role: Text | None = field(default=None, name="ServiceLinkedRoleARN")
    max_instance_lifetime: Count | None = None
    capacity_rebalance: bool | None = None
    instance_maintenance_policy: MaintenancePolicy | None = None
    context: Text | None = None
    desired_capacity_type: Literal["units"] | None = None
    deletion_protection: Literal["none"] | None = None


class UpdateAutoScalingGroup(_Unused, kw_only=True):
    auto_scaling_group_name: Name
    launch_configuration_name: Name | None = None
    min_size: Count | None = None
    max_size: Count | None = None
    desired_capacity: Count | None = None
    availability_zones: Texts | None = None
    default_cooldown: Count | None = None
    default_instance_warmup: int | None = None
    health_check_type: Text | None = None
    health_check_grace_period: Count | None = None
    termination_policies: Texts | None = None
    new_instances_protected_from_scale_in: bool | None = None


class CreateAutoScalingGroup(UpdateAutoScalingGroup, kw_only=True):
    auto_scaling_group_name: Annotated[Name, Meta(pattern="^[^:]*$")]
    tags: tuple[GroupTag, ...] = ()


_SIZES = ("MinSize", "MaxSize", "DesiredCapacity")


def _revised(account: Account, old: Group | None, given: UpdateAutoScalingGroup) -> Document:
    """An update leaves the size to a command of its own."""
    left_out = {"AutoScalingGroupName", *_Unused.__struct_encode_fields__, *(_SIZES if old else ())}
    settings = part_of(given, UpdateAutoScalingGroup)
    fields = as_fields({name: settings[name] for name in settings if name not in left_out})
    if name := given.launch_configuration_name:
        fields["launchConfigurationName"] = local_name(name)
    document = revised(old, GROUP, account.namespace, given.auto_scaling_group_name, fields)
    return keeping(document, AWS_UNUSED, unused(old, _Unused) | part_of(given, _Unused))


async def create_auto_scaling_group(account: Account, given: CreateAutoScalingGroup) -> None:
    def make() -> Document:
        account.require_free(GROUP, given.auto_scaling_group_name)
        return tagged(_revised(account, None, given), given.tags)

    await account.write(make)


async def update_auto_scaling_group(account: Account, given: UpdateAutoScalingGroup) -> None:
    """The settings go first, so that the pods of a larger size are launched by them."""
    name = given.auto_scaling_group_name
    resize = Resize(given.desired_capacity, given.min_size, given.max_size)
    scale = Scale(account.group(name).ref, resize, **account.sender())
    try:
        sizing.scale(account.world, scale)  # A size that would be refused must change nothing.
    except Refused as refused:
        raise Invalid(refusal(refused.answer)) from None
    await account.write(lambda: _revised(account, account.group(name), given))
    if resize != Resize():
        await account.send(replace(scale, after=account.world.position))


class SetDesiredCapacity(Parameters):
    auto_scaling_group_name: Name
    desired_capacity: Count
    honor_cooldown: bool = False


async def set_desired_capacity(account: Account, given: SetDesiredCapacity) -> None:
    group = account.group(given.auto_scaling_group_name)
    if given.honor_cooldown:
        require_rest(account, group)
    await account.send(Scale(group.ref, Resize(given.desired_capacity), **account.sender()))


def require_rest(account: Account, group: Group) -> None:
    if reason := cooling(account.world, group, (), account.now):
        message = f"The group {aws_name(group)} cannot scale yet: {reason}."
        raise AwsError("ScalingActivityInProgress", message)


class DescribeAutoScalingGroups(Paged, kw_only=True):
    auto_scaling_group_names: tuple[Name, ...] = ()
    filters: tuple[Filter, ...] = ()
    include_instances: bool = True


async def describe_auto_scaling_groups(account: Account, given: DescribeAutoScalingGroups) -> Data:
    found = account.all(Group, GROUP, given.auto_scaling_group_names)
    for each in given.filters:
        found = filtered(found, each)
    page, token = given.page(found, lambda group: by_name(group.name))
    groups = [_described(account, group, with_instances=given.include_instances) for group in page]
    return {"AutoScalingGroups": groups, "NextToken": token}


def _described(account: Account, group: Group, *, with_instances: bool) -> Data:
    name, spec, size = aws_name(group), group.spec, group.requested_size
    health = spec.health_check or HealthCheck()
    pods = members(account, group) if with_instances else ()
    configuration = account.name_of(launch_configurations.KIND, spec.launch_configuration or "")
    return {
        "AutoScalingGroupName": name,
        "AutoScalingGroupARN": arns.of_group(name),
        "LaunchConfigurationName": configuration,
        "MinSize": size.minimum,
        "MaxSize": size.maximum,
        "DesiredCapacity": size.desired,
        "DefaultCooldown": ceil(spec.default_cooldown),
        "DefaultInstanceWarmup": None if spec.default_warmup is None else ceil(spec.default_warmup),
        "AvailabilityZones": spec.zones,
        "HealthCheckType": "ELB" if health.readiness else "EC2",
        "HealthCheckGracePeriod": ceil(health.grace),
        "Instances": [described_instance(account, group, pod) for pod in pods],
        "CreatedTime": as_time(group.created),
        "SuspendedProcesses": [
            {"ProcessName": process, "SuspensionReason": "User suspended"}
            for process in spec.suspended
        ],
        "Tags": described_tags(group),
        "TerminationPolicies": spec.termination_policies,
        "NewInstancesProtectedFromScaleIn": spec.protects_new_pods,
        "LoadBalancerNames": [],
        "TargetGroupARNs": [],
        "EnabledMetrics": [],
    } | unused(group, _Unused)


class DeleteAutoScalingGroup(Parameters):
    auto_scaling_group_name: Name
    force_delete: bool = False


async def delete_auto_scaling_group(account: Account, given: DeleteAutoScalingGroup) -> None:
    group = account.group(given.auto_scaling_group_name)
    answer = await account.attempt(
        Delete((group.ref,), force=given.force_delete, **account.sender())
    )
    if answer.errors and (pods := members(account, group)):
        raise AwsError(
            "ResourceInUse",
            f"The group {aws_name(group)} still has {count(len(pods), 'instance')}. "
            "First set MinSize and DesiredCapacity to 0, or give ForceDelete.",
        )
    if answer.errors:
        raise Invalid(refusal(answer))


class ChangeProcesses(Parameters):
    auto_scaling_group_name: Name
    scaling_processes: tuple[Process, ...] = ()
    """With none, all."""


async def suspend_processes(account: Account, given: ChangeProcesses) -> None:
    await _change_processes(account, given, set.union)


async def resume_processes(account: Account, given: ChangeProcesses) -> None:
    await _change_processes(account, given, set.difference)


async def _change_processes(
    account: Account,
    given: ChangeProcesses,
    combine: Callable[[set[Process], tuple[Process, ...]], set[Process]],
) -> None:
    def make() -> Document:
        group = account.group(given.auto_scaling_group_name)
        suspended = combine(set(group.spec.suspended), given.scaling_processes or get_args(Process))
        spec = replace(group.spec, suspended=tuple(sorted(suspended)))
        return replace(as_document(group), spec=spec)

    await account.write(make)


async def describe_scaling_process_types(_account: Account, _given: Parameters) -> Data:
    return {"Processes": [{"ProcessName": process} for process in get_args(Process)]}


async def describe_termination_policy_types(_account: Account, _given: Parameters) -> Data:
    return {"TerminationPolicyTypes": get_args(TerminationPolicy)}
