"""Finds all unreadable records in the log. A service stops at the first."""

from contextlib import aclosing

from tidelog.services.replay.records import batches
from tidelog.shared.backend.interface import Log, Record
from tidelog.shared.backend.set_aside import placeholder_record
from tidelog.shared.model.fold import fold
from tidelog.shared.model.log.commit import Damaged, unseal
from tidelog.shared.model.log.inputs import Unreadable
from tidelog.shared.model.world import World


async def find_unreadable(log: Log, who: str) -> list[Unreadable]:
    """Each record is checked as if the unreadable ones before it had been set aside."""
    world, time, found = World(), 0.0, list[Unreadable]()

    def skip(problem: str) -> None:
        found.append(Unreadable(world.position + 1, problem, time, who))
        fold(world, unseal(*placeholder_record(found[-1])))

    def take(record: Record) -> float:
        entry = unseal(*record)
        fold(world, entry)
        return entry.commit.now

    async with aclosing(batches(log, 0, await log.end())) as read:
        async for batch in read:
            for record in batch:
                while world.position + 1 < record.position:
                    skip("it is missing")
                try:
                    time = take(record)
                except Damaged as damage:
                    skip(damage.problem)
    return found
