"""Events, read back from the log with their places in it."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any, NamedTuple

from tidelog.services.replay.when import When
from tidelog.shared.backend.interface import Log, Unavailable
from tidelog.shared.model import codec
from tidelog.shared.model.base import THIS_COMMIT, Cause, EventId, Instant, Ref
from tidelog.shared.model.commit import Entry, unseal
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.text import timestamp

_STALL_SECONDS = 5
_COMMITS_A_TURN = 100
_CLOCK_SKEW_SECONDS = 60
"""Each writer stamps commits by its own clock, so times in the log are only nearly in order."""


class Note(NamedTuple):
    """What every event says, without its evidence. It is small enough to keep many."""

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
        said = (event.resource, self.cause, event.words(), event.is_warning)
        return Note(self.id, self.time, self.service, self.type, *said)

    def as_json(self) -> dict[str, Any]:
        common = self.note().as_json()
        return common | {k: v for k, v in codec.plain(self.event).items() if k not in common}


def events_of(entry: Entry) -> Iterator[Recorded]:
    commit = entry.commit
    for index, event in enumerate(commit.events):
        yield Recorded(EventId(entry.position, index), commit.now, commit.writer, event)


class Reader:
    """Reads events by their ids. Chains share commits, so it reads each commit only once."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._commits: dict[int, list[Recorded]] = {}

    async def event(self, at: EventId) -> Recorded:
        if at.position not in self._commits:
            entry = unseal(at.position, await self._log.read(at.position))
            self._commits[at.position] = list(events_of(entry))
        return self._commits[at.position][at.index]


async def scan(
    log: Log,
    *,
    since: When | None = None,
    until: When | None = None,
    after: int = 0,
    follow: bool = False,
) -> AsyncGenerator[Recorded, None]:
    """The events from `since` to `until`, both included, in the commits after a position."""
    end = await log.end()
    if isinstance(since, int):
        after = max(after, since - 1)
    elif since is not None:
        after = await _last_before(log, since - _CLOCK_SKEW_SECONDS, after, end)
    last = None if follow else end
    if isinstance(until, int):
        last = until if follow else min(until, end)
    elif until is not None and not follow:
        last = await _last_before(log, until + _CLOCK_SKEW_SECONDS, after, end)
    async with aclosing(_entries(log, after, last, patient=follow)) as entries:
        async for entry in entries:
            early = isinstance(since, float) and entry.commit.now < since
            late = isinstance(until, float) and entry.commit.now > until
            if late and entry.position > end:
                return
            if not early and not late:
                for recorded in events_of(entry):
                    yield recorded


async def _last_before(log: Log, time: Instant, low: int, high: int) -> int:
    while low < high:
        middle = (low + high + 1) // 2
        if unseal(middle, await log.read(middle)).commit.now < time:
            low = middle
        else:
            high = middle - 1
    return low


async def _entries(
    log: Log, after: int, last: int | None, *, patient: bool
) -> AsyncGenerator[Entry, None]:
    if last is not None and after >= last:
        return
    async with aclosing(log.follow(after)) as batches:
        while True:
            try:
                async with asyncio.timeout(None if patient else _STALL_SECONDS):
                    batch = await anext(batches)
            except TimeoutError:
                raise Unavailable("NATS stopped sending the log") from None
            for position, data in batch:
                yield unseal(position, data)
                if position == last:
                    return
                if position % _COMMITS_A_TURN == 0:
                    await asyncio.sleep(0)
