"""Auto Scaling groups: their settings, their size and their suspended processes."""

from collections.abc import Callable
from math import ceil
from typing import Annotated, Literal, get_args

from msgspec import Meta, field, to_builtins
from msgspec.structs import replace

from tidelog.services.gateway.aws import launch_configurations
from tidelog.services.gateway.aws.account import GROUP, Account, error_message
from tidelog.services.gateway.aws.defaults import GROUP_DEFAULTS
from tidelog.services.gateway.aws.documents import (
    as_document,
    as_fields,
    aws_name,
    build_document,
    unused,
    with_json_annotation,
)
from tidelog.services.gateway.aws.errors import AwsError, ValidationError
from tidelog.services.gateway.aws.group_tags import describe_group_tags, filtered
from tidelog.services.gateway.aws.instances import describe_instance, members
from tidelog.services.gateway.aws.launch_templates import Specification, describe_specification
from tidelog.services.gateway.aws.pagination import Paged, by_name
from tidelog.services.gateway.aws.parameters import (
    Count,
    Filter,
    Name,
    Parameters,
    Text,
    Texts,
    as_time,
    given_fields,
)
from tidelog.services.gateway.aws.protocols import Data
from tidelog.services.gateway.aws.tagging import GroupTag, with_tags
from tidelog.services.policy.cooldown import cooldown_reason
from tidelog.shared.model.common import arns
from tidelog.shared.model.common.arns import AWS_UNUSED, local_name
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import Delete, Scale
from tidelog.shared.model.workloads.group import (
    Group,
    HealthCheck,
    Process,
    Resize,
    TerminationPolicy,
)
from tidelog.shared.rules import resize as sizing


class MaintenancePolicy(Parameters):
    """A value of -1 clears the setting."""

    min_healthy_percentage: Annotated[int, Meta(ge=-1, le=100)] | None = None
    max_healthy_percentage: Annotated[int, Meta(ge=-1, le=200)] | None = None


class _Unused(Parameters, kw_only=True):
    """Accepted, stored and returned, but with no effect in Tidelog."""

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


def maintenance_policy(group: Group) -> tuple[int, int]:
    """The healthy percentages of a refresh that gives none."""
    policy = unused(group, _Unused).get("InstanceMaintenancePolicy", {})
    least, most = policy.get("MinHealthyPercentage", -1), policy.get("MaxHealthyPercentage", -1)
    return least if least >= 0 else 90, max(most, 100)


class UpdateAutoScalingGroup(_Unused, kw_only=True):
    auto_scaling_group_name: Name
    launch_configuration_name: Name | None = None
    launch_template: Specification | None = None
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


def _document(account: Account, old: Group | None, given: UpdateAutoScalingGroup) -> Document:
    """The group's document. On an update it omits the sizes, which a Scale command sets."""
    left_out = {"AutoScalingGroupName", *_Unused.__struct_encode_fields__, *(_SIZES if old else ())}
    settings = given_fields(given, UpdateAutoScalingGroup)
    fields = as_fields({name: settings[name] for name in settings if name not in left_out})
    if name := given.launch_configuration_name:
        fields |= {"launchConfigurationName": local_name(name), "launchTemplate": None}
    if template := given.launch_template:
        wanted = to_builtins(template.as_ref(account))
        fields |= {"launchTemplate": wanted, "launchConfigurationName": name}
    document = build_document(old, GROUP, account.namespace, given.auto_scaling_group_name, fields)
    return with_json_annotation(
        document, AWS_UNUSED, unused(old, _Unused) | given_fields(given, _Unused)
    )


async def create_auto_scaling_group(account: Account, given: CreateAutoScalingGroup) -> None:
    def make() -> Document:
        account.require_absent(GROUP, given.auto_scaling_group_name)
        return with_tags(_document(account, None, given), given.tags)

    await account.write(make)


async def update_auto_scaling_group(account: Account, given: UpdateAutoScalingGroup) -> None:
    """Applies the settings before the size, so that any new pods use the new settings."""
    name = given.auto_scaling_group_name
    resize = Resize(given.desired_capacity, given.min_size, given.max_size)
    scale = Scale(account.group(name).ref, resize, **account.sender())
    try:
        sizing.scale(account.world, scale)  # Validate the size before changing anything.
    except Refused as refused:
        raise ValidationError(error_message(refused.answer)) from None
    await account.write(lambda: _document(account, account.group(name), given))
    if resize != Resize():
        await account.send(replace(scale, after=account.world.position))


class SetDesiredCapacity(Parameters):
    auto_scaling_group_name: Name
    desired_capacity: Count
    honor_cooldown: bool = False


async def set_desired_capacity(account: Account, given: SetDesiredCapacity) -> None:
    group = account.group(given.auto_scaling_group_name)
    if given.honor_cooldown:
        require_no_cooldown(account, group)
    await account.send(Scale(group.ref, Resize(given.desired_capacity), **account.sender()))


def require_no_cooldown(account: Account, group: Group) -> None:
    if reason := cooldown_reason(account.world, group, (), account.now):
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
    groups = [_describe(account, group, with_instances=given.include_instances) for group in page]
    return {"AutoScalingGroups": groups, "NextToken": token}


def _describe(account: Account, group: Group, *, with_instances: bool) -> Data:
    name, spec, size = aws_name(group), group.spec, group.requested_size
    health = spec.health_check or HealthCheck()
    pods = members(account, group) if with_instances else ()
    template = group.unsaved_template or spec.launch_template
    configuration = account.name_of(launch_configurations.KIND, spec.launch_configuration or "")
    return {
        "AutoScalingGroupName": name,
        "AutoScalingGroupARN": arns.of_group(name, account.region),
        "LaunchConfigurationName": None if template else configuration,
        "LaunchTemplate": describe_specification(account, template),
        "MinSize": size.minimum,
        "MaxSize": size.maximum,
        "DesiredCapacity": size.desired,
        "DefaultCooldown": ceil(spec.default_cooldown),
        "DefaultInstanceWarmup": None if spec.default_warmup is None else ceil(spec.default_warmup),
        "AvailabilityZones": spec.zones or [account.default_zone],
        "HealthCheckType": "ELB" if health.readiness else "EC2",
        "HealthCheckGracePeriod": ceil(health.grace),
        "Instances": [describe_instance(account, group, pod) for pod in pods],
        "CreatedTime": as_time(group.created),
        "SuspendedProcesses": [
            {"ProcessName": process, "SuspensionReason": "User suspended"}
            for process in spec.suspended
        ],
        "Tags": describe_group_tags(group),
        "TerminationPolicies": spec.termination_policies,
        "NewInstancesProtectedFromScaleIn": spec.protects_new_pods,
        "LoadBalancerNames": [],
        "TargetGroupARNs": [],
        "EnabledMetrics": [],
        "TrafficSources": [],
        "VPCZoneIdentifier": "",
        **GROUP_DEFAULTS,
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
        raise ValidationError(error_message(answer))


class ChangeProcesses(Parameters):
    auto_scaling_group_name: Name
    scaling_processes: tuple[Process, ...] = ()
    """If empty, all processes."""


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
