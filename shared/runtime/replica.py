"""A private copy of the world, kept current by following the log."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager

from tidelog.shared.backend.interface import Log
from tidelog.shared.model.base import Resource
from tidelog.shared.model.fold import fold
from tidelog.shared.model.log.commit import Entry, unseal
from tidelog.shared.model.world import World

Listener = Callable[[Entry, list[Resource]], None]
"""Called after each commit is folded, with the resources that it changed or removed."""


class Replica:
    def __init__(self, log: Log, world: World | None = None) -> None:
        self.world = World() if world is None else world
        self._log = log
        self._listeners: list[Listener] = []
        self._moved = asyncio.Event()

    async def follow(self, between_batches: Callable[[], Awaitable[None]] | None = None) -> None:
        """Fold each new commit into the world. Raises Damaged at one that cannot be read."""
        self._notify_waiters()  # A restored snapshot may already satisfy a waiter.
        async with aclosing(self._log.follow(after=self.world.position)) as batches:
            async for batch in batches:
                for position, data in batch:
                    self._fold(unseal(position, data))
                self._notify_waiters()
                if between_batches:
                    await between_batches()

    def apply(self, entry: Entry) -> None:
        """Fold a commit that does not come from the log, as a simulation's do not."""
        self._fold(entry)
        self._notify_waiters()

    def _notify_waiters(self) -> None:
        self._moved.set()
        self._moved.clear()

    def _fold(self, entry: Entry) -> None:
        changed = fold(self.world, entry)
        for listener in self._listeners:
            listener(entry, changed)

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for a condition on the world."""
        while not condition():
            await self._moved.wait()

    async def reach(self, position: int) -> None:
        await self.until(lambda: self.world.position >= position)

    async def catch_up(self) -> None:
        """Wait until the world holds every commit made before this call."""
        await self.reach(await self._log.end())

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)
