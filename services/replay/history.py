"""What lately happened to each resource. It is only an index: the log has the whole story."""

from collections import OrderedDict, deque

from tidelog.services.replay.records import Note, events_of
from tidelog.shared.model.base import Resource, Uid
from tidelog.shared.model.commit import Entry
from tidelog.shared.model.events.groups import PodCreated, PodStopRequested
from tidelog.shared.model.world import World

EVENTS_KEPT = 30
ACTIVITIES_KEPT = 100
GONE_KEPT = 1000

_MESSAGE_LENGTH = 1000


class History:
    def __init__(self, world: World) -> None:
        self.gone: OrderedDict[Uid, Resource] = OrderedDict()
        """The resources that went most recently, as they last stood. The oldest is first."""
        self._world = world
        self._events: dict[Uid, deque[Note]] = {}
        self._activities: dict[Uid, deque[Note]] = {}

    def record(self, entry: Entry, changed: list[Resource]) -> None:
        """A replica's listener."""
        live = self._world.resources
        self.gone.update((each.uid, each) for each in changed if each.uid not in live)
        for recorded in events_of(entry):
            event, note = recorded.event, recorded.note()
            if len(note.message) > _MESSAGE_LENGTH:
                note = note._replace(message=f"{note.message[:_MESSAGE_LENGTH]}...")
            for subject in recorded.subjects:
                self._file(self._events, subject.uid, note, EVENTS_KEPT)
            # Kept apart, or a standing alarm's reports would push them out within the hour.
            if isinstance(event, PodCreated | PodStopRequested) and event.owner:
                self._file(self._activities, event.owner.uid, note, ACTIVITIES_KEPT)
        while len(self.gone) > GONE_KEPT:
            uid, _ = self.gone.popitem(last=False)
            self._events.pop(uid, None)
            self._activities.pop(uid, None)

    def events(self, uid: Uid) -> list[Note]:
        return list(self._events.get(uid, ()))

    def activities(self, group: Uid) -> list[Note]:
        """The events that launched or stopped its pods."""
        return list(self._activities.get(group, ()))

    def known(self, uid: Uid) -> Resource | None:
        return self._world.resources.get(uid) or self.gone.get(uid)

    def _file(self, index: dict[Uid, deque[Note]], uid: Uid, note: Note, bound: int) -> None:
        if self.known(uid):
            index.setdefault(uid, deque(maxlen=bound)).append(note)
