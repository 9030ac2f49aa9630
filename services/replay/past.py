"""Rebuilds the state at any past moment, from the snapshot before it and the commits since."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from tidelog.services.replay.history import History
from tidelog.services.replay.records import entries, last_until, read_entry
from tidelog.services.replay.snapshot_schedule import SnapshotScheduler
from tidelog.services.replay.when import When
from tidelog.shared.backend.interface import Backend
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.fold import fold
from tidelog.shared.model.world import World
from tidelog.shared.runtime.snapshots import restore

_REWINDS_AT_ONCE = 2
_MOMENTS_KEPT = 3
_KEPT_SECONDS = 60


@dataclass(frozen=True)
class Moment:
    """The world and its event history, at one position of the log."""

    world: World
    history: History
    now: Instant

    def as_json(self) -> dict[str, Any]:
        return {"position": self.world.position, "time": timestamp(self.now)}


class NotYet(Exception):
    def __init__(self, position: int, end: int) -> None:
        super().__init__(f"there is no position {position}: the log ends at {end}")


class Past:
    def __init__(self, backend: Backend, *, saves: bool = False) -> None:
        """With `saves`, it also takes snapshots. Use that where no gateway does."""
        self._backend = backend
        self._saves = saves
        self._rewind_slots = asyncio.Semaphore(_REWINDS_AT_ONCE)
        self._recent: dict[int, tuple[World, History]] = {}

    async def position(self, when: When) -> int:
        end = await self._backend.log.end()
        if isinstance(when, float):
            return await last_until(self._backend.log, when, 0, end)
        if when > end:
            raise NotYet(when, end)
        return when

    async def at(self, when: When) -> Moment:
        """A position means just after that commit. A future time means now."""
        position, log, now = await self.position(when), self._backend.log, self._backend.clock()
        world, history = await self._state(position)
        if isinstance(when, float):
            now = min(when, now)
        elif position or await log.end():
            now = (await read_entry(log, position or 1)).commit.now
        return Moment(world, history, now)

    async def last_with(
        self, moment: Moment, name: tuple[str, str, str], wanted: Callable[[Resource], bool]
    ) -> Moment | None:
        """When a resource of this kind, namespace and name was last deleted, before `moment`."""
        while True:
            lifetimes = moment.history.lifetimes
            for lifetime in lifetimes.of(*name):
                then = await self.at(lifetime.went)
                if any(map(wanted, then.history.gone.values())):
                    return then
            if not 0 < lifetimes.forgotten < moment.world.position:
                return None
            moment = await self.at(lifetimes.forgotten)

    async def _state(self, position: int) -> tuple[World, History]:
        """Cached, since stepping through the log asks for the same few positions repeatedly."""
        async with self._rewind_slots:
            state = self._recent.pop(position, None)
            if state is None:
                state = await self._rewind(position)
                asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._recent.pop, position, 0)
            self._recent[position] = state
            if len(self._recent) > _MOMENTS_KEPT:
                del self._recent[next(iter(self._recent))]
            return state

    async def _rewind(self, position: int) -> tuple[World, History]:
        world = World()
        history = History(world)
        await restore(self._backend, world, history, up_to=position)
        scheduler = SnapshotScheduler(self._backend.snapshots, world, history)
        async with aclosing(entries(self._backend.log, world.position, position)) as rest:
            async for entry in rest:
                history.record(entry, fold(world, entry))
                if self._saves:
                    await scheduler.save_if_due()
        return world, history
