"""Skipping the corrupt records that a user has excluded with `tidelog set-aside`.

The log is append-only, so a later commit lists the records to skip. Every reader loads that list
first, and gets a placeholder for each: a commit that changes nothing and says what was wrong. So
the fold, `why`, exports and `verify` all see the same log, with no gaps.
"""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress

from tidelog.shared.backend.interface import Log, Record, Unavailable
from tidelog.shared.model.base import Instant, Ref
from tidelog.shared.model.events.leadership import RecordSetAside
from tidelog.shared.model.log.commit import Commit, Damaged, seal, unseal
from tidelog.shared.model.log.inputs import SetAside, Unreadable

WRITER = "set-aside"

_RETRY_SECONDS = 0.1


class SetAsideLog:
    """Wraps a log, and replaces each record that is set aside with its placeholder."""

    def __init__(self, stored: Log) -> None:
        self._stored = stored
        self._aside: dict[int, Unreadable] | None = None

    async def append(self, writer: str, data: bytes, previous: int) -> int:
        return await self._stored.append(writer, data, previous)

    async def follow(self, after: int) -> AsyncGenerator[list[Record], None]:
        while True:
            with suppress(Unavailable):
                aside = self._aside = await listed(self._stored)
                break
            await asyncio.sleep(_RETRY_SECONDS)
        async with aclosing(self._stored.follow(after)) as batches:
            async for batch in batches:
                # A record that is set aside may be missing altogether.
                due = [each for at, each in aside.items() if after < at <= batch[-1].position]
                after = batch[-1].position
                if due:
                    yield sorted([*map(placeholder_record, due), *_without(batch, aside)])
                else:
                    yield batch

    async def read(self, position: int) -> bytes:
        if self._aside is None:
            self._aside = await listed(self._stored)
        if unreadable := self._aside.get(position):
            return placeholder_record(unreadable).data
        return await self._stored.read(position)

    async def end(self) -> int:
        return await self._stored.end()

    async def latest(self, writer: str) -> int:
        return await self._stored.latest(writer)


async def listed(log: Log) -> dict[int, Unreadable]:
    """The records that are set aside, by position. Empty if the list itself is corrupt."""
    return {each.position: each for each in await _list_at(log, await log.latest(WRITER))}


async def _list_at(log: Log, position: int) -> tuple[Unreadable, ...]:
    with suppress(Damaged, KeyError):
        entry = unseal(position, await log.read(position))
        if isinstance(entry.commit.input, SetAside) and entry.follows(""):
            return entry.commit.input.records
    return ()


async def is_resolved(log: Log, position: int) -> bool:
    """Whether a reader that stopped at this position would get past it after a restart.

    True if the record is now set aside. Also true if the record is the list itself: a reader stops
    there when it had read one of the listed records before that record became corrupt.
    """
    return position in await listed(log) or bool(await _list_at(log, position))


async def set_aside(log: Log, records: Sequence[Unreadable], now: Instant) -> None:
    """Add to the list. Raises Fenced if another process added to it at the same time."""
    latest = await log.latest(WRITER)
    every = [*(await listed(log)).values(), *records]
    await log.append(WRITER, _sealed(every, records, await log.end(), now), latest)


def placeholder_record(unreadable: Unreadable) -> Record:
    position = unreadable.position
    return Record(position, _sealed([unreadable], [unreadable], position - 1, unreadable.time))


def _sealed(
    every: Sequence[Unreadable], new: Sequence[Unreadable], seen: int, now: Instant
) -> bytes:
    """Encode a commit with no previous checksum or version, so every version gives equal bytes."""
    log = Ref("Writer", "", WRITER, WRITER)
    events = tuple(RecordSetAside(e.position, e.problem, resource=log, cause=e.who) for e in new)
    return seal(
        Commit(f"{WRITER}-{seen}", "", WRITER, 0, seen, now, SetAside(tuple(every)), events), ""
    )


def _without(batch: list[Record], aside: dict[int, Unreadable]) -> list[Record]:
    return [record for record in batch if record.position not in aside]
