"""One world that all the services of a simulation share.

A simulation loses and delays nothing, so every service's replica would be the same. Storing each
commit, and decoding and folding it once per service, would take most of the run time.
"""

from collections.abc import Callable

from tidelog.shared.backend.memory import MemoryLog
from tidelog.shared.model.base import Instant
from tidelog.shared.model.log.commit import AnyInput, Commit, Entry
from tidelog.shared.model.world import Head, World
from tidelog.shared.rules.decision import Decision
from tidelog.shared.runtime.replica import Replica
from tidelog.shared.version import VERSION


class _Unstored(Entry):
    """An entry that was never encoded, and so has no checksum to check."""

    def follows(self, previous_checksum: str) -> bool:
        return True


class SharedWorld:
    def __init__(self, world: World, before_change: Callable[[], None]) -> None:
        self.world = world
        self.replica = Replica(MemoryLog(), world)
        """Its log stays empty. Commits reach it through `apply`."""
        self._before_change = before_change

    def commit(self, writer: str, given: AnyInput, decision: Decision, now: Instant) -> int:
        seen, previous = self.world.position, (self.world.heads.get(writer) or Head()).position
        events = tuple(decision.events)
        commit = Commit("", VERSION, writer, previous, seen, now, given, events, decision.answer)
        self.apply(_Unstored(seen + 1, commit, "", b""))
        return seen + 1

    def apply(self, entry: Entry) -> None:
        self._before_change()
        self.replica.apply(entry)


class DirectWriter:
    """Applies one service's decisions to the shared world, without storing them."""

    def __init__(self, name: str, shared_world: SharedWorld) -> None:
        self.trouble = ""
        self._name = name
        self._shared_world = shared_world

    async def commit(self, given: AnyInput, decision: Decision, now: Instant) -> int:
        return self._shared_world.commit(self._name, given, decision, now)
