"""Instance refreshes: start, describe, cancel and roll back."""

from math import ceil
from typing import Annotated, Literal

from msgspec import Meta

from tidelog.services.gateway.aws.account import Account
from tidelog.services.gateway.aws.documents import aws_name
from tidelog.services.gateway.aws.errors import AwsError, ValidationError
from tidelog.services.gateway.aws.groups import maintenance_policy
from tidelog.services.gateway.aws.launch_templates import Specification, describe_specification
from tidelog.services.gateway.aws.pagination import Paged
from tidelog.services.gateway.aws.parameters import Count, Name, Parameters, as_time, truncate
from tidelog.services.gateway.aws.protocols import Data
from tidelog.services.gateway.views.refresh_progress import status_reason
from tidelog.services.group_manager.group_state import GroupState
from tidelog.services.group_manager.refresh_commands import refresh_id, why_irreversible
from tidelog.shared.model.common.arns import local_name
from tidelog.shared.model.log.inputs import CancelRefresh, StartRefresh
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.workloads.refresh import ProtectedPods, Refresh, RefreshPreferences

_Delay = Annotated[int, Meta(ge=0, le=172_800)]


class AlarmSpecification(Parameters):
    alarms: Annotated[tuple[Name, ...], Meta(max_length=10)] = ()


class Preferences(Parameters):
    min_healthy_percentage: Annotated[int, Meta(ge=0, le=100)] | None = None
    max_healthy_percentage: Annotated[int, Meta(ge=100, le=200)] | None = None
    instance_warmup: Count | None = None
    skip_matching: bool = False
    auto_rollback: bool = False
    scale_in_protected_instances: ProtectedPods = "Wait"
    standby_instances: Literal["Terminate", "Ignore", "Wait"] = "Wait"
    """No instance is ever on standby, so each choice is met."""
    bake_time: _Delay = 0
    alarm_specification: AlarmSpecification = AlarmSpecification()
    checkpoint_percentages: tuple[Count, ...] = ()
    checkpoint_delay: _Delay = 3600

    def of(self, group: Group) -> RefreshPreferences:
        if self.checkpoint_percentages not in {(), (100,)}:
            raise ValidationError(
                "The parameter 'CheckpointPercentages' is not supported. "
                "Use InstanceWarmup to slow the refresh down, or BakeTime to wait at its end."
            )
        least, most = self.min_healthy_percentage, self.max_healthy_percentage
        if least is None:
            policy = maintenance_policy(group)
            least, most = policy[0], most or policy[1]
        if (most := most or 100) - least > 100:
            raise ValidationError(
                "MaxHealthyPercentage can be at most 100 above MinHealthyPercentage."
            )
        return RefreshPreferences(
            least,
            most,
            self.instance_warmup,
            self.skip_matching,
            self.auto_rollback,
            self.scale_in_protected_instances,
            self.bake_time,
            tuple(map(local_name, self.alarm_specification.alarms)),
        )


class DesiredConfiguration(Parameters):
    launch_template: Specification | None = None


class StartInstanceRefresh(Parameters):
    auto_scaling_group_name: Name
    strategy: str = "Rolling"
    desired_configuration: DesiredConfiguration = DesiredConfiguration()
    preferences: Preferences = Preferences()


async def start_instance_refresh(account: Account, given: StartInstanceRefresh) -> Data:
    group, desired = account.group(given.auto_scaling_group_name), given.desired_configuration
    if given.strategy != "Rolling":
        raise ValidationError("The only Strategy is Rolling: a pod has no root volume to replace.")
    to = desired.launch_template.as_ref(account) if desired.launch_template else None
    command = StartRefresh(group.ref, given.preferences.of(group), to, **account.sender())
    try:
        await account.send(command)
    except AwsError as error:
        if error.code == "ValidationError" and account.group(given.auto_scaling_group_name).refresh:
            message = f"The group {aws_name(group)} already has an instance refresh in progress."
            raise AwsError("InstanceRefreshInProgress", message) from None
        raise
    return {"InstanceRefreshId": refresh_id(command)}


class OfGroup(Parameters):
    auto_scaling_group_name: Name


class CancelInstanceRefresh(OfGroup):
    wait_for_transitioning_instances: bool = True
    """There is nothing to wait for: a replacement that is under way is given up."""


_NONE_ACTIVE = "ActiveInstanceRefreshNotFound"


async def cancel_instance_refresh(account: Account, given: CancelInstanceRefresh) -> Data:
    group = account.group(given.auto_scaling_group_name)
    await account.send(CancelRefresh(group.ref, **account.sender()), _NONE_ACTIVE)
    return _latest_id(account, given)


async def rollback_instance_refresh(account: Account, given: OfGroup) -> Data:
    group = account.group(given.auto_scaling_group_name)
    irreversible = group.refresh and why_irreversible(group, group.refresh.launch_template)
    code = "IrreversibleInstanceRefresh" if irreversible else _NONE_ACTIVE
    await account.send(CancelRefresh(group.ref, roll_back=True, **account.sender()), code)
    return _latest_id(account, given)


def _latest_id(account: Account, given: OfGroup) -> Data:
    return {"InstanceRefreshId": account.group(given.auto_scaling_group_name).refreshes[-1].id}


class DescribeInstanceRefreshes(Paged, kw_only=True):
    auto_scaling_group_name: Name
    instance_refresh_ids: tuple[Name, ...] = ()


async def describe_instance_refreshes(account: Account, given: DescribeInstanceRefreshes) -> Data:
    group, wanted = account.group(given.auto_scaling_group_name), given.instance_refresh_ids
    found = (each for each in group.refreshes if not wanted or each.id in wanted)
    page, token = given.page(found, lambda each: ("", -each.number, 0))
    described = [_describe(account, group, each) for each in page]
    return {"InstanceRefreshes": described, "NextToken": token}


def _describe(account: Account, group: Group, refresh: Refresh) -> Data:
    progress, rollback = refresh.progress, refresh.rollback
    desired = describe_specification(account, refresh.launch_template)
    reason = status_reason(GroupState(account.world, group, account.now), refresh)
    return {
        "InstanceRefreshId": refresh.id,
        "AutoScalingGroupName": aws_name(group),
        "Status": refresh.status,
        "StatusReason": _sentence(reason),
        "Strategy": "Rolling",
        "StartTime": as_time(refresh.started),
        "EndTime": refresh.ended and as_time(refresh.ended),
        # As on AWS, a rollback counts down to 0.
        "PercentageComplete": progress and abs(progress.percentage - (100 if rollback else 0)),
        "InstancesToUpdate": progress and progress.remaining,
        "Preferences": _describe_preferences(account, refresh.preferences),
        "DesiredConfiguration": desired and {"LaunchTemplate": desired},
        "RollbackDetails": rollback
        and {
            "RollbackReason": _sentence(rollback.reason),
            "RollbackStartTime": as_time(rollback.started),
            "PercentageCompleteOnRollback": rollback.progress and rollback.progress.percentage,
            "InstancesToUpdateOnRollback": rollback.progress and rollback.progress.remaining,
        },
    }


def _describe_preferences(account: Account, preferences: RefreshPreferences) -> Data:
    warmup = preferences.instance_warmup
    alarms = {x: account.world.alarm(account.namespace, x) for x in preferences.alarms}
    return {
        "MinHealthyPercentage": preferences.min_healthy_percentage,
        "MaxHealthyPercentage": preferences.max_healthy_percentage,
        "InstanceWarmup": None if warmup is None else ceil(warmup),
        "SkipMatching": preferences.skip_matching,
        "AutoRollback": preferences.auto_rollback,
        "ScaleInProtectedInstances": preferences.scale_in_protected_instances,
        "BakeTime": ceil(preferences.bake_time),
        "AlarmSpecification": {"Alarms": [aws_name(a) if a else x for x, a in alarms.items()]},
    }


def _sentence(reason: str) -> str:
    return truncate(f"{reason[0].upper()}{reason[1:]}.", 1023)
