"""Scaling activities: a group's launches and terminations, with causes from `tidelog why`."""

from tidelog.services.gateway.aws.account import GROUP, Account
from tidelog.services.gateway.aws.documents import aws_name
from tidelog.services.gateway.aws.errors import ValidationError
from tidelog.services.gateway.aws.instances import instance, instance_id
from tidelog.services.gateway.aws.pagination import Paged
from tidelog.services.gateway.aws.parameters import Name, Parameters, as_time, truncate
from tidelog.services.gateway.aws.protocols import Data
from tidelog.services.replay.activities import activity, activity_notes
from tidelog.services.replay.records import Note, Reader
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common import arns
from tidelog.shared.model.common.arns import local_name
from tidelog.shared.model.events.agent import PodReady
from tidelog.shared.model.events.groups import GroupBlocked
from tidelog.shared.model.log.inputs import Delete, Terminate
from tidelog.shared.model.workloads.group import Group


class DescribeScalingActivities(Paged, kw_only=True):
    auto_scaling_group_name: Name | None = None
    activity_ids: tuple[Name, ...] = ()
    include_deleted_groups: bool = False


async def describe_scaling_activities(account: Account, given: DescribeScalingActivities) -> Data:
    """The newest comes first."""
    name, ids = given.auto_scaling_group_name, set(given.activity_ids)
    groups = account.all(Group, GROUP, [name] if name else ())
    if given.include_deleted_groups:
        groups += (
            each
            for each in account.state.history.gone.values()
            if isinstance(each, Group)
            and (each.kind, each.namespace) == (GROUP, account.namespace)
            and (not name or each.name == local_name(name))
        )
    found = (
        (group, note)
        for group in groups
        for note in activity_notes(account.state.history, group)
        if not ids or _activity_id(note) in ids
    )
    page, token = given.page(found, lambda each: ("", -each[1].id.position, -each[1].id.index))
    reader = Reader(account.state.backend.log)
    described = [await _describe(account, reader, *each) for each in page]
    return {"Activities": described, "NextToken": token}


def _activity_id(note: Note) -> str:
    return arns.uuid_of(note.resource.uid, str(note.id.position), str(note.id.index))


async def _describe(account: Account, reader: Reader, group: Group, note: Note) -> Data:
    name, history = aws_name(group), account.state.history
    common = {
        "ActivityId": _activity_id(note),
        "AutoScalingGroupName": name,
        "AutoScalingGroupARN": arns.of_group(name, account.region),
        "AutoScalingGroupState": "Deleted" if group.uid in history.gone else None,
        "StartTime": as_time(note.time),
    }
    found = await activity(reader, history, group, note)
    common["Cause"] = truncate(" ".join(reversed(found.cause)), 1023)
    if note.type == GroupBlocked.__name__:
        said = {"Description": note.message, "StatusMessage": truncate(note.message, 255)}
        return (
            common | said | {"StatusCode": "Failed", "EndTime": as_time(note.time), "Progress": 100}
        )
    verb = "Launching a new" if found.action == "Launch" else "Terminating"
    done = found.status != "InProgress"
    return common | {
        "Description": f"{verb} EC2 instance: {instance_id(note.resource)}",
        "Details": f'{{"Pod": "{found.pod}"}}',
        "StatusCode": found.status,
        "Progress": 100 if done else 0,
        "EndTime": as_time(_end(account, note, launch=found.action == "Launch")) if done else None,
    }


def _end(account: Account, start: Note, *, launch: bool) -> Instant:
    """When a launched pod first became ready, or else the time of the pod's last event."""
    notes = account.state.history.events(start.resource.uid) or [start]
    ready = (note for note in notes if launch and note.type == PodReady.__name__)
    return next(ready, notes[-1]).time


class TerminateInstance(Parameters):
    instance_id: Name
    should_decrement_desired_capacity: bool


async def terminate_instance_in_auto_scaling_group(
    account: Account, given: TerminateInstance
) -> Data:
    group, pod = instance(account, given.instance_id)
    if pod.stop:
        raise ValidationError(f"{instance_id(pod.ref)} is already terminating.")
    if given.should_decrement_desired_capacity:
        await account.send(Terminate(pod.ref, **account.sender()))
    else:
        await account.send(Delete((pod.ref,), **account.sender()))
    own = [
        note for note in activity_notes(account.state.history, group) if note.resource == pod.ref
    ]
    reader = Reader(account.state.backend.log)
    return {"Activity": await _describe(account, reader, group, own[-1]) if own else None}
