"""The scheduled actions of Auto Scaling groups."""

from collections.abc import Awaitable, Iterable
from datetime import datetime
from typing import Annotated

from msgspec import Meta

from tidelog.services.gateway.aws.account import GROUP, Account
from tidelog.services.gateway.aws.documents import aws_name, build_document
from tidelog.services.gateway.aws.errors import AwsError, ValidationError
from tidelog.services.gateway.aws.pagination import Paged, by_name
from tidelog.services.gateway.aws.parameters import (
    Count,
    Name,
    Parameters,
    Text,
    as_instant,
    as_time,
)
from tidelog.services.gateway.aws.protocols import Data
from tidelog.services.registry.kinds.scheduled_action import MAX_SCHEDULED_ACTIONS
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common import arns
from tidelog.shared.model.common.arns import local_name
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.inputs import Delete
from tidelog.shared.model.scaling.scheduled_action import Schedule

KIND = "ScheduledAction"


class ScheduledAction(Parameters, kw_only=True):
    scheduled_action_name: Name
    start_time: datetime | None = None
    time: datetime | None = None
    """AWS's deprecated name for StartTime."""
    end_time: datetime | None = None
    recurrence: Text | None = None
    time_zone: Text | None = None
    min_size: Count | None = None
    max_size: Count | None = None
    desired_capacity: Count | None = None


class PutScheduledAction(ScheduledAction, kw_only=True):
    auto_scaling_group_name: Name


async def put_scheduled_update_group_action(account: Account, given: PutScheduledAction) -> None:
    await _put(account, given.auto_scaling_group_name, given)


async def _put(account: Account, group_name: str, given: ScheduledAction) -> None:
    name = given.scheduled_action_name
    start, time, end = (
        each and timestamp(as_instant(each))
        for each in (given.start_time, given.time, given.end_time)
    )
    if start and time and start != time:
        raise ValidationError("Time and StartTime differ. Give only StartTime.")
    start = start or time

    def make() -> Document:
        group = account.group(group_name)
        old = account.find(Schedule, KIND, name, group)
        others = [each for each in account.world.referrers(Schedule, group) if each is not old]
        if len(others) >= MAX_SCHEDULED_ACTIONS:
            raise AwsError(
                "LimitExceeded", f"A group has at most {MAX_SCHEDULED_ACTIONS} such actions."
            )
        for other in others:
            if start and other.spec.start_time == start:
                raise AwsError("AlreadyExists", f"The action {aws_name(other)} starts then too.")
        fields = {
            "target": {"kind": GROUP, "name": group.name},
            "startTime": start,
            "endTime": end,
            "recurrence": given.recurrence or None,
            "timeZone": given.time_zone or None,
            "minSize": given.min_size,
            "maxSize": given.max_size,
            "desiredCapacity": given.desired_capacity,
        }
        return build_document(old, KIND, account.namespace, name, fields)

    await account.write(make)


class DeleteScheduledAction(Parameters):
    auto_scaling_group_name: Name
    scheduled_action_name: Name


async def delete_scheduled_action(account: Account, given: DeleteScheduledAction) -> None:
    await _delete(account, given.auto_scaling_group_name, given.scheduled_action_name)


async def _delete(account: Account, group_name: str, name: str) -> None:
    schedule = account.get(Schedule, KIND, name, account.group(group_name))
    await account.send(Delete((schedule.ref,), **account.sender()))


class BatchPut(Parameters):
    auto_scaling_group_name: Name
    scheduled_update_group_actions: Annotated[tuple[ScheduledAction, ...], Meta(max_length=50)]


async def batch_put_scheduled_update_group_action(account: Account, given: BatchPut) -> Data:
    group, actions = (
        account.group(given.auto_scaling_group_name),
        given.scheduled_update_group_actions,
    )
    steps = ((each.scheduled_action_name, _put(account, group.name, each)) for each in actions)
    return {"FailedScheduledUpdateGroupActions": await _failures(steps)}


class BatchDelete(Parameters):
    auto_scaling_group_name: Name
    scheduled_action_names: Annotated[tuple[Name, ...], Meta(max_length=50)]


async def batch_delete_scheduled_action(account: Account, given: BatchDelete) -> Data:
    group = account.group(given.auto_scaling_group_name)
    steps = ((name, _delete(account, group.name, name)) for name in given.scheduled_action_names)
    return {"FailedScheduledActions": await _failures(steps)}


async def _failures(steps: Iterable[tuple[str, Awaitable[None]]]) -> list[Data]:
    failures = []
    for name, step in steps:
        try:
            await step
        except AwsError as error:
            failures.append(
                {"ScheduledActionName": name, "ErrorCode": error.code, "ErrorMessage": str(error)}
            )
    return failures


class DescribeScheduledActions(Paged, kw_only=True):
    auto_scaling_group_name: Name | None = None
    scheduled_action_names: tuple[Name, ...] = ()
    start_time: datetime | None = None
    end_time: datetime | None = None


async def describe_scheduled_actions(account: Account, given: DescribeScheduledActions) -> Data:
    names = set(map(local_name, given.scheduled_action_names))

    def is_wanted(schedule: Schedule) -> bool:
        """As on AWS, the time range is ignored if names are given."""
        if names:
            return schedule.name in names
        start = _start(schedule, account.now)
        early = given.start_time and start < as_instant(given.start_time)
        return not early and not (given.end_time and start > as_instant(given.end_time))

    found = filter(is_wanted, account.of_groups(Schedule, given.auto_scaling_group_name))
    page, token = given.page(found, lambda each: by_name(each.spec.target.name, each.name))
    described = [_describe(account, each) for each in page]
    return {"ScheduledUpdateGroupActions": described, "NextToken": token}


def _start(schedule: Schedule, now: Instant) -> Instant:
    """AWS reports the next run as StartTime."""
    return next(schedule.next_runs(now), schedule.spec.starts or schedule.created)


def _describe(account: Account, schedule: Schedule) -> Data:
    spec, start = schedule.spec, as_time(_start(schedule, account.now))
    group, name = account.name_of(GROUP, spec.target.name), aws_name(schedule)
    return {
        "AutoScalingGroupName": group,
        "ScheduledActionName": name,
        "ScheduledActionARN": arns.of_schedule(group, name, account.region),
        "Time": start,
        "StartTime": start,
        "EndTime": spec.ends and as_time(spec.ends),
        "Recurrence": spec.recurrence,
        "TimeZone": spec.time_zone if spec.recurrence or spec.time_zone != "UTC" else None,
        "MinSize": spec.min_size,
        "MaxSize": spec.max_size,
        "DesiredCapacity": spec.desired_capacity,
    }
