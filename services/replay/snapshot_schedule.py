"""When snapshots are taken as the log grows, and which old ones are deleted."""

import structlog

from tidelog.services.replay.history import History
from tidelog.shared.backend.interface import Snapshots, TooLarge, Unavailable
from tidelog.shared.model.world import World
from tidelog.shared.runtime.snapshots import MODEL_CODE, Name, pack, usable

EVENTS_APART = 8_000
MOST_KEPT = 128
MOST_BYTES = 256 * 2**20

_EVENTS_APART_FOR_EACH_RESOURCE = 1
"""A larger world takes longer to save, so it is saved less often."""


class SnapshotScheduler:
    """Only new events make a snapshot due, so an idle system writes none."""

    def __init__(self, snapshots: Snapshots, world: World, history: History) -> None:
        self._snapshots = snapshots
        self._world = world
        self._history = history
        self._saved = history.length

    async def save_if_due(self) -> None:
        apart = max(EVENTS_APART, _EVENTS_APART_FOR_EACH_RESOURCE * len(self._world.resources))
        if self._history.length - self._saved >= apart:
            await self.save()

    async def save(self) -> None:
        self._saved = self._history.length
        name = Name(self._world.position, self._saved, MODEL_CODE)
        try:
            await self._snapshots.put(str(name), pack(self._world, self._history))
            await self._thin()
        except (Unavailable, TooLarge) as error:
            structlog.get_logger().warning("could not keep a snapshot", error=str(error))

    async def _thin(self) -> None:
        names = (await self._snapshots.listing()).names
        kept = usable(names)
        for outdated in set(names).difference(map(str, kept)):
            await self._snapshots.drop(outdated)
        while len(kept) > 1 and (
            len(kept) > MOST_KEPT or (await self._snapshots.listing()).size > MOST_BYTES
        ):
            await self._snapshots.drop(str(kept.pop(most_redundant(kept))))


def most_redundant(names: list[Name]) -> int:
    """The index of the snapshot whose removal leaves the smallest gap. Never the newest."""
    marks = [0, *(name.events for name in names)]
    return min(range(len(names) - 1), key=lambda index: marks[index + 2] - marks[index])
