"""The events that the dashboard lists as decisions: scaling, alarms, releases and failures."""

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
from tidelog.shared.model.config.stack import Stack
from tidelog.shared.model.events import alarms, analysis, groups, hosts, progress, rollouts, sizes
from tidelog.shared.model.events.claims import ClaimFailed, ClaimRemoved
from tidelog.shared.model.events.jobs import JobFinished
from tidelog.shared.model.events.problems import ProblemEnded, ProblemStarted
from tidelog.shared.model.events.releases import ReleaseAborted, ReleaseEnded, ReleaseRecorded
from tidelog.shared.model.events.stateful_sets import StatefulSetRolledOut
from tidelog.shared.model.log.inputs import claimed_name
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.workloads.cron_job import CronJob
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.workloads.job import Job
from tidelog.shared.model.world import World

Category = Literal[
    "out",
    "in",
    "held",
    "heal",
    "alarm",
    "rollout",
    "release",
    "host",
    "trouble",
    "resolved",
    "other",
]

_CATEGORIES: dict[str, Category] = {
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
    StatefulSetRolledOut.__name__: "rollout",
    ReleaseRecorded.__name__: "release",
    ReleaseAborted.__name__: "trouble",
    ReleaseEnded.__name__: "release",
    ProblemStarted.__name__: "trouble",
    ProblemEnded.__name__: "resolved",
    ClaimFailed.__name__: "trouble",
    ClaimRemoved.__name__: "other",
    progress.DeadlineExceeded.__name__: "trouble",
    progress.Aborted.__name__: "trouble",
    analysis.AnalysisEnded.__name__: "rollout",
    groups.GroupBlocked.__name__: "other",
    hosts.HostJoined.__name__: "host",
    hosts.HostReturned.__name__: "host",
    hosts.HostCordoned.__name__: "host",
    hosts.HostLost.__name__: "trouble",
}
_OVERVIEW_TYPES = {
    sizes.Scaled.__name__,
    *(name for name, sort in _CATEGORIES.items() if sort != "held"),
}
"""The overview omits "held" events: a policy may log one every minute."""


class Told(Struct, rename="camel"):
    """An event with its message. `sort` is its category, which picks its icon."""

    position: int
    index: int
    time: str
    type: str
    sort: Category
    resource: Ref
    workload: Ref | None
    """The top-level workload that it concerns: a Deployment, and not its ReplicaSet."""
    message: str
    by: str | None
    """The user or observer that caused it, if its cause is not another event."""
    reason: str | None = None
    """For a change of size, the message of the event that requested it."""


def category_of(recorded: Recorded) -> Category | None:
    """The event's category, or None if it is not a decision."""
    match recorded.event:
        case sizes.Scaled(old=old, new=new) if old.desired != new.desired:
            return "out" if new.desired > old.desired else "in"
        case sizes.Scaled(old=old, new=new) if old != new:
            return "other"
        case groups.PodCreated(replaces=Ref()):
            return "heal"
        case JobFinished(outcome=outcome) if not outcome.succeeded:
            return "trouble"
    category = _CATEGORIES.get(recorded.type)
    if category and category != "held" and recorded.event.is_warning:
        return "trouble"
    return category


def describe_event(world: World, recorded: Recorded) -> Told:
    workloads = (each for ref in recorded.subjects if (each := world.get(Workload, ref.uid)))
    return Told(
        position=recorded.id.position,
        index=recorded.id.index,
        time=timestamp(recorded.time, "milliseconds"),
        type=recorded.type,
        sort=category_of(recorded) or "other",
        resource=recorded.event.resource,
        workload=next((world.top_level(workload).ref for workload in workloads), None),
        message=recorded.event.words(),
        by=_author(recorded),
    )


def _author(recorded: Recorded) -> str | None:
    if recorded.is_claimed:
        return claimed_name(str(recorded.cause))
    return recorded.cause if isinstance(recorded.cause, str) else None


async def latest(reader: Reader, moment: Moment, limit: int) -> list[Told]:
    """The latest decisions, newest first. They come from the index, however old they are."""
    world = moment.world
    workloads = [workload for workload in world.all(Workload) if not workload.owner]
    others = (each for kind in (BaseAlarm, Host, Service, Stack) for each in world.all(kind))
    ids = {
        note.id
        for resource in (*workloads, *others)
        for note in moment.history.events(resource.uid)
        if note.type in _OVERVIEW_TYPES
    }
    # A CronJob's history has the failures of Jobs that it no longer keeps.
    ids.update(
        note.id
        for resource in (*world.all(Job), *world.all(CronJob))
        for note in moment.history.events(resource.uid)
        if note.type == JobFinished.__name__ and note.warning
    )
    # A large resize has so many pod events that they evict it from the index.
    ids.update(each.sized_by for each in workloads if each.sized_by != each.applied)
    ids.update(pod.applied for pod in world.all(Pod) if pod.replaces)
    newest = sorted(ids, reverse=True)[:limit]
    found = await asyncio.gather(*(_with_reason(reader, world, at) for at in newest))
    return [decision for decision in found if decision]


async def _with_reason(reader: Reader, world: World, at: EventId) -> Told | None:
    recorded = await reader.event(at)
    if not category_of(recorded):
        return None
    decision = describe_event(world, recorded)
    if isinstance(recorded.event, sizes.Scaled) and isinstance(recorded.cause, EventId):
        decision.reason = (await reader.event(recorded.cause)).event.words()
    return decision
