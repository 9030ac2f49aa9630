"""An index of each resource's recent events. The complete history is in the log."""

from collections import OrderedDict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct, msgpack

from tidelog.services.replay.lifetimes import Lifetime, Lifetimes
from tidelog.services.replay.records import Note, Recorded
from tidelog.shared.model.base import EventId, Instant, Resource, Uid
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.alarms import AlarmChanged
from tidelog.shared.model.events.groups import PodCreated, PodStopRequested
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.world import World
from tidelog.shared.runtime.snapshots import fingerprint

EVENTS_KEPT = 30
ACTIVITIES_KEPT = 100
CHANGES_KEPT = 10
GONE_KEPT = 1000
COMMITS_AFTER_DELETION = 1000
"""For this many commits after a resource is deleted, events can still concern it."""

_MESSAGE_LENGTH = 1000
_ACTIVITIES = (PodCreated, PodStopRequested)

_pack, _unpack = msgpack.Encoder().encode, msgpack.Decoder(Note).decode


class _Unencoded(Struct, gc=False):
    """An event since the last snapshot. Few are ever read, so its message is built on demand."""

    position: int
    index: int
    time: Instant
    service: str
    event: AnyEvent
    _packed: bytes = b""

    def note(self) -> Note:
        at = EventId(self.position, self.index)
        note = Recorded(at, self.time, self.service, self.event).note()
        if len(note.message) > _MESSAGE_LENGTH:
            return note._replace(message=f"{note.message[:_MESSAGE_LENGTH]}...")
        return note

    def packed(self) -> bytes:
        """Encoded once, and shared by every resource that the event concerns."""
        self._packed = self._packed or _pack(self.note())
        return self._packed


_Row = _Unencoded | bytes
"""Snapshots hold encoded events, which are much faster to save and load than objects."""


class History:
    code = fingerprint(Path(__file__).with_stem(s) for s in ("history", "lifetimes", "records"))

    def __init__(self, world: World) -> None:
        self.gone: OrderedDict[Uid, Resource] = OrderedDict()
        """The most recently deleted resources in their last state, oldest first."""
        self.lifetimes = Lifetimes()
        self.length = 0
        """How many events it has seen."""
        self._world = world
        self._events: dict[Uid, list[_Row]] = {}
        self._activities: dict[Uid, list[_Row]] = {}

    @property
    def state(self) -> Any:
        """What a snapshot keeps of it."""
        for rows in (*self._events.values(), *self._activities.values()):
            # Unencoded rows are at the end.
            if not isinstance(rows[-1], bytes):
                rows[:] = [row if isinstance(row, bytes) else row.packed() for row in rows]
        return self.gone, vars(self.lifetimes), self.length, self._events, self._activities

    @state.setter
    def state(self, saved: Any) -> None:
        self.gone, lifetimes, self.length, self._events, self._activities = saved
        vars(self.lifetimes).update(lifetimes)

    def record(self, entry: Entry, changed: list[Resource]) -> None:
        """A replica's listener."""
        live, went = self._world.resources, {}
        for resource in changed:
            if (uid := resource.ref.uid) in live:
                self.lifetimes.came.setdefault(uid, entry.position)
            else:
                went[uid] = resource
        for resource in went.values():
            self.lifetimes.end(resource.ref, entry.position)
        self.gone.update(went)
        self.length += len(entry.commit.events)
        position, commit = entry.position, entry.commit
        for index, event in enumerate(commit.events):
            row = _Unencoded(position, index, commit.now, commit.writer, event)
            self._append(self._events, event.resource.uid, row, EVENTS_KEPT)
            for subject in event.related:
                self._append(self._events, subject.uid, row, EVENTS_KEPT)
            # Indexed separately, or a firing alarm's repeated events would soon push them out.
            if isinstance(event, _ACTIVITIES) and event.owner:
                self._append(self._activities, event.owner.uid, row, ACTIVITIES_KEPT)
            elif isinstance(event, AlarmChanged):
                self._append(self._activities, event.resource.uid, row, CHANGES_KEPT)
        # Keep all that this commit deleted, so that they can be queried at this position.
        while len(self.gone) > max(GONE_KEPT, len(went)):
            uid, _ = self.gone.popitem(last=False)
            self._events.pop(uid, None)
            self._activities.pop(uid, None)

    def events(self, uid: Uid) -> list[Note]:
        return list(map(_note, self._events.get(uid, ())))

    def activities(self, uid: Uid) -> list[Note]:
        """The events that launched or stopped a group's pods, or changed an alarm's state."""
        return list(map(_note, self._activities.get(uid, ())))

    def known(self, uid: Uid) -> Resource | None:
        return self._world.resources.get(uid) or self.gone.get(uid)

    def span(self, names: Iterable[tuple[str, str, str]]) -> tuple[int, int]:
        """The range of log positions with all events of resources that had these names."""
        end, lives = self._world.position, []
        for name in names:
            lives += self.lifetimes.of(*name)
            living = self._world.named(Resource, *name)
            lives += (Lifetime(self.lifetimes.came[each.uid], end) for each in living)
        if not lives:
            return 1, self.lifetimes.forgotten + COMMITS_AFTER_DELETION
        first = 1 if self.lifetimes.forgotten else min(life.came for life in lives)
        return first, max(life.went for life in lives) + COMMITS_AFTER_DELETION

    def _append(self, index: dict[Uid, list[_Row]], uid: Uid, row: _Row, bound: int) -> None:
        if rows := index.get(uid):
            rows.append(row)
            if len(rows) > bound:
                del rows[0]
        elif self.known(uid):
            index[uid] = [row]


def _note(row: _Row) -> Note:
    return _unpack(row) if isinstance(row, bytes) else row.note()
