"""One world that all the services of a simulation share.

A simulation loses and delays nothing, so every service's replica would be the same. Storing each
commit, and decoding and folding it once per service, would take most of the run time.
"""

import asyncio
from collections.abc import Awaitable, Callable

from tidelog.shared.backend.memory import MemoryLog
from tidelog.shared.model.base import Instant
from tidelog.shared.model.fold import fold
from tidelog.shared.model.log.commit import AnyInput, Commit, Entry
from tidelog.shared.model.world import Head, World
from tidelog.shared.rules.decision import Decision
from tidelog.shared.runtime.replica import Replica
from tidelog.shared.runtime.writer import Writer
from tidelog.shared.version import VERSION


class _Unstored(Entry):
    def follows(self, previous_checksum: str) -> bool:
        return True


class SharedWorld(Replica):
    def __init__(self, world: World, before_change: Callable[[], None]) -> None:
        super().__init__(MemoryLog())
        self.world = world
        self._before_change = before_change

    async def follow(self, between_batches: Callable[[], Awaitable[None]] | None = None) -> None:
        await asyncio.Event().wait()

    def commit(self, writer: str, given: AnyInput, decision: Decision, now: Instant) -> int:
        seen, previous = self.world.position, (self.world.heads.get(writer) or Head()).position
        events = tuple(decision.events)
        commit = Commit("", VERSION, writer, previous, seen, now, given, events, decision.answer)
        self.take(_Unstored(seen + 1, commit, "", b""))
        return seen + 1

    def take(self, entry: Entry) -> None:
        self._before_change()
        changed = fold(self.world, entry)
        for listener in self._listeners:
            listener(entry, changed)
        self._moved.set()
        self._moved.clear()


class DirectWriter(Writer):
    def __init__(self, name: str, shared_world: SharedWorld) -> None:
        super().__init__(name, MemoryLog(), shared_world)
        self._shared_world = shared_world

    async def commit(self, given: AnyInput, decision: Decision, now: Instant) -> int:
        return self._shared_world.commit(self._name, given, decision, now)
