"""Reads events from the log, with their positions."""

import asyncio
from bisect import bisect_left
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any, NamedTuple

from tidelog.services.replay.when import When
from tidelog.shared.backend.interface import Log, Record, Unavailable
from tidelog.shared.model.base import THIS_COMMIT, Cause, EventId, Instant, Ref
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.commit import Damaged, Entry, unseal
from tidelog.shared.model.log.inputs import Command
from tidelog.shared.runtime.replica import Replica

_STALL_SECONDS = 5
_COMMITS_BETWEEN_YIELDS = 100
_CLOCK_SKEW_SECONDS = 60
"""Each writer stamps commits by its own clock, so times in the log are only nearly in order."""


class Note(NamedTuple):
    """An event's common fields and message, without its evidence. Small enough to keep many."""

    id: EventId
    time: Instant
    service: str
    type: str
    resource: Ref
    cause: Cause
    message: str
    warning: bool

    def as_json(self) -> dict[str, Any]:
        return {
            "position": self.id.position,
            "index": self.id.index,
            "time": timestamp(self.time, "milliseconds"),
            "service": self.service,
            "type": self.type,
            "resource": str(self.resource),
            "namespace": self.resource.namespace,
            "uid": self.resource.uid,
            "cause": codec.plain(self.cause),
            "message": self.message,
            "warning": self.warning,
        }


class Recorded(NamedTuple):
    id: EventId
    time: Instant
    service: str
    event: AnyEvent
    message: str = ""
    """In place of the event's own, where its causes explain it better."""
    is_claimed: bool = False
    """Whether its cause is a name that a holder of the home's token gave."""

    @property
    def type(self) -> str:
        return type(self.event).__name__

    @property
    def cause(self) -> Cause:
        cause = self.event.cause
        if isinstance(cause, EventId) and cause.position == THIS_COMMIT:
            return EventId(self.id.position, cause.index)
        return cause

    @property
    def subjects(self) -> tuple[Ref, ...]:
        """The resources in whose history it belongs."""
        return (self.event.resource, *self.event.related)

    def note(self) -> Note:
        event = self.event
        said = (event.resource, self.cause, self.message or event.words(), event.is_warning)
        return Note(self.id, self.time, self.service, self.type, *said)

    def as_json(self) -> dict[str, Any]:
        common = self.note().as_json() | ({"claimed": True} if self.is_claimed else {})
        return common | {k: v for k, v in codec.plain(self.event).items() if k not in common}


def events_of(entry: Entry) -> Iterator[Recorded]:
    commit, given = entry.commit, entry.commit.input
    claimed = given.who if isinstance(given, Command) and given.claimed else None
    for index, event in enumerate(commit.events):
        at, is_claimed = EventId(entry.position, index), event.cause == claimed
        yield Recorded(at, commit.now, commit.writer, event, is_claimed=is_claimed)


class Reader:
    """Reads events by their ids. Chains share commits, so it reads each commit only once."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._commits: dict[int, list[Recorded]] = {}

    async def event(self, at: EventId) -> Recorded:
        return (await self.events(at.position))[at.index]

    async def events(self, position: int) -> list[Recorded]:
        if position not in self._commits:
            self._commits[position] = list(events_of(await read_entry(self._log, position)))
        return self._commits[position]


async def scan(
    log: Log,
    *,
    since: When | None = None,
    until: When | None = None,
    after: int = 0,
    last: int | None = None,
    follow: bool | Replica = False,
) -> AsyncGenerator[Recorded, None]:
    """The events from `since` to `until`, both included, in the commits after a position.

    Unless it follows, it reads no further than `last`. It can follow by way of a running replica.
    """
    end = await log.end()
    if last is not None and not follow:
        end = min(end, last)
    if isinstance(since, int):
        after = max(after, since - 1)
    elif since is not None:
        after = await last_until(log, since - _CLOCK_SKEW_SECONDS, after, end)
    last = None if follow else end
    if isinstance(until, int):
        last = until if follow else min(until, end)
    elif until is not None and not follow:
        last = await last_until(log, until + _CLOCK_SKEW_SECONDS, after, end)
    read = (
        _follow_replica(follow, log, after)
        if isinstance(follow, Replica) and last is None
        else entries(log, after, last, patient=bool(follow))
    )
    async with aclosing(read):
        async for entry in read:
            early = isinstance(since, float) and entry.commit.now < since
            late = isinstance(until, float) and entry.commit.now > until
            if late and entry.position > end:
                return
            if not early and not late:
                for recorded in events_of(entry):
                    yield recorded


async def _follow_replica(replica: Replica, log: Log, after: int) -> AsyncGenerator[Entry, None]:
    """Follow the log through a replica, so that many followers share one consumer.

    Nothing is buffered for a slow follower. It reads what it has missed from the log.
    """
    fresh: list[Entry] = []

    def note(entry: Entry, _: object) -> None:
        if entry.position == after + len(fresh) + 1:
            fresh.append(entry)

    while True:
        while after < replica.world.position:
            async with aclosing(entries(log, after, replica.world.position, patient=True)) as read:
                async for entry in read:
                    after = entry.position
                    yield entry
        with replica.listening(note):
            await replica.reach(after + 1)
        for entry in fresh:
            yield entry
        after += len(fresh)
        fresh.clear()


async def read_entry(log: Log, position: int) -> Entry:
    try:
        return unseal(position, await log.read(position))
    except KeyError:
        raise Damaged(position, "it is missing") from None


async def last_until(log: Log, time: Instant, low: int, high: int) -> int:
    """The position, from `low` to `high`, at which the log stood at that time."""
    while low < high:
        middle = (low + high + 1) // 2
        if (await read_entry(log, middle)).commit.now <= time:
            low = middle
        else:
            high = middle - 1
    return low


async def entries(
    log: Log, after: int, last: int | None, *, patient: bool = False
) -> AsyncGenerator[Entry, None]:
    async with aclosing(batches(log, after, last, patient=patient)) as read:
        async for batch in read:
            for position, data in batch:
                if position != (after := after + 1):
                    raise Damaged(after, f"it is missing, and the next is {position}")
                yield unseal(position, data)
                if position % _COMMITS_BETWEEN_YIELDS == 0:
                    await asyncio.sleep(0)


async def batches(
    log: Log, after: int, last: int | None, *, patient: bool = False
) -> AsyncGenerator[list[Record], None]:
    """The stored records up to `last`. With `patient`, an outage is waited out."""
    async with aclosing(log.follow(after)) as read:
        while last is None or after < last:
            try:
                async with asyncio.timeout(None if patient else _STALL_SECONDS):
                    batch = await anext(read)
            except TimeoutError:
                raise Unavailable("NATS stopped sending the log") from None
            if last is not None and batch[-1].position > last:
                # If `last` is missing, include the next record, so that the caller sees the gap.
                batch = batch[: bisect_left(batch, last, key=lambda each: each.position) + 1]
            after = batch[-1].position
            yield batch
