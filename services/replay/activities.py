"""A group's launches and terminations, each with its cause."""

from typing import Literal

from tidelog.services.replay.history import ACTIVITIES_KEPT, History
from tidelog.services.replay.records import Note, Reader
from tidelog.services.replay.why import chain
from tidelog.shared.model.base import Resource, Value
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events.groups import GroupBlocked, PodCreated

Status = Literal["InProgress", "Successful", "Failed", "Cancelled"]


class Activity(Value):
    position: int
    time: str
    group: str
    namespace: str
    action: Literal["Launch", "Terminate", "Resize"]
    pod: str
    """Empty for a Resize, which is listed only if something held the group back."""
    status: Status
    cause: tuple[str, ...]
    """Sentences, from the activity itself back to its first cause."""


def activity_notes(history: History, group: Resource) -> list[Note]:
    """As on AWS, whatever blocks a group from scaling is listed as a failed activity."""
    events = history.events(group.uid)
    obstacles = (note for note in events if note.type == GroupBlocked.__name__ and note.warning)
    return sorted([*history.activities(group.uid), *obstacles], key=lambda note: note.id)


async def activities(
    reader: Reader, history: History, group: Resource, latest: int = ACTIVITIES_KEPT
) -> list[Activity]:
    """The oldest is first."""
    notes = activity_notes(history, group)[-latest:]
    return [await activity(reader, history, group, note) for note in notes]


async def activity(reader: Reader, history: History, group: Resource, note: Note) -> Activity:
    links = [link.note() for link in await chain(reader, note.id)]
    cause = [f"{link.resource}: {link.message}" for link in links]
    if isinstance(links[-1].cause, str):
        cause.append(f"By {links[-1].cause}.")
    launch, held_back = note.type == PodCreated.__name__, note.type == GroupBlocked.__name__
    action: Literal["Launch", "Terminate", "Resize"] = "Launch" if launch else "Terminate"
    if held_back:
        action = "Resize"
    return Activity(
        position=note.id.position,
        time=timestamp(note.time),
        group=str(group.ref),
        namespace=group.namespace,
        action=action,
        pod="" if held_back else note.resource.name,
        status="Failed" if held_back else _status(history, note, launch=launch),
        cause=tuple(cause),
    )


def _status(history: History, note: Note, *, launch: bool) -> Status:
    pod = history.known(note.resource.uid)
    if not isinstance(pod, Pod):
        return "Successful"
    if not launch:
        return "Successful" if pod.uid in history.gone else "InProgress"
    if pod.status.was_ready:
        return "Successful"
    if pod.active:
        return "InProgress"
    return "Failed" if pod.failing or pod.finished else "Cancelled"
