"""The events that a person would call decisions, as against the steps that carry them out."""

import asyncio
from typing import Literal

from msgspec import Struct

from tidelog.services.replay.past import Moment
from tidelog.services.replay.records import Reader, Recorded
from tidelog.shared.model.alarms.alarm import BaseAlarm
from tidelog.shared.model.base import EventId, Ref
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events import alarms, analysis, groups, hosts, progress, rollouts, sizes
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World

Sort = Literal["out", "in", "held", "heal", "alarm", "rollout", "host", "trouble", "other"]

_SORTS: dict[str, Sort] = {
    sizes.Held.__name__: "held",
    sizes.WouldScale.__name__: "held",
    alarms.AlarmChanged.__name__: "alarm",
    alarms.ActionFailed.__name__: "trouble",
    rollouts.RevisionStarted.__name__: "rollout",
    progress.StepFinished.__name__: "rollout",
    progress.StepsSkipped.__name__: "rollout",
    progress.StartedOver.__name__: "rollout",
    progress.PauseChanged.__name__: "rollout",
    progress.RolledOut.__name__: "rollout",
    progress.DeadlineExceeded.__name__: "trouble",
    progress.Aborted.__name__: "trouble",
    analysis.AnalysisEnded.__name__: "rollout",
    groups.GroupBlocked.__name__: "other",
    hosts.HostJoined.__name__: "host",
    hosts.HostReturned.__name__: "host",
    hosts.HostCordoned.__name__: "host",
    hosts.HostLost.__name__: "trouble",
}
_NEWS = {sizes.Scaled.__name__, *(name for name, sort in _SORTS.items() if sort != "held")}
"""A policy may decline each minute, which would crowd out all else."""


class Told(Struct, rename="camel"):
    """An event, in words."""

    position: int
    index: int
    time: str
    type: str
    sort: Sort
    resource: Ref
    workload: Ref | None
    """The one that it bears on, as users manage it."""
    message: str
    by: str | None
    """Who began it, if no earlier event did."""
    reason: str | None = None
    """For a change of size, the words of the event that asked for it."""


def sort_of(recorded: Recorded) -> Sort | None:
    """None for an event that is no decision."""
    match recorded.event:
        case sizes.Scaled(old=old, new=new) if old.desired != new.desired:
            return "out" if new.desired > old.desired else "in"
        case sizes.Scaled(old=old, new=new) if old != new:
            return "other"
        case groups.PodCreated(replaces=Ref()):
            return "heal"
    sort = _SORTS.get(recorded.type)
    return "trouble" if sort and sort != "held" and recorded.event.is_warning else sort


def tell(world: World, recorded: Recorded) -> Told:
    workloads = filter(None, (world.get(Workload, ref.uid) for ref in recorded.subjects))
    return Told(
        position=recorded.id.position,
        index=recorded.id.index,
        time=timestamp(recorded.time, "milliseconds"),
        type=recorded.type,
        sort=sort_of(recorded) or "other",
        resource=recorded.event.resource,
        workload=next((world.top(workload).ref for workload in workloads), None),
        message=recorded.event.words(),
        by=recorded.cause if isinstance(recorded.cause, str) else None,
    )


async def latest(reader: Reader, moment: Moment, most: int) -> list[Told]:
    """The newest is first. They are found by the index, so it does not matter how old they are."""
    world = moment.world
    workloads = [workload for workload in world.all(Workload) if not workload.owner]
    ids = {
        note.id
        for resource in (*workloads, *world.all(BaseAlarm), *world.all(Host))
        for note in moment.history.events(resource.uid)
        if note.type in _NEWS
    }
    # A large change of size pushes itself out of the index, by the events of its pods.
    ids.update(each.sized_by for each in workloads if each.sized_by != each.applied)
    ids.update(pod.applied for pod in world.all(Pod) if pod.replaces)
    newest = sorted(ids, reverse=True)[:most]
    found = await asyncio.gather(*(_with_reason(reader, world, at) for at in newest))
    return [told for told in found if told]


async def _with_reason(reader: Reader, world: World, at: EventId) -> Told | None:
    recorded = await reader.event(at)
    if not sort_of(recorded):
        return None
    told = tell(world, recorded)
    if isinstance(recorded.event, sizes.Scaled) and isinstance(recorded.cause, EventId):
        told.reason = (await reader.event(recorded.cause)).event.words()
    return told
