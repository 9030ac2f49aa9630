"""Stored samples and their rollups, and the in-memory windows that follow them."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import lru_cache
from math import inf

import structlog

from tidelog.services.metrics.series import Series
from tidelog.services.metrics.storage.buckets import MINUTE, Point
from tidelog.services.metrics.storage.gaps import GAP_PREFIX
from tidelog.services.metrics.storage.records import (
    Batch,
    Cursor,
    LazyRollup,
    Rollup,
    S,
    Stored,
    pack,
    unpack,
)
from tidelog.services.metrics.storage.rollups import PendingRollup
from tidelog.services.metrics.storage.store import RecordStream, Store
from tidelog.services.metrics.storage.windows import Window, Windows
from tidelog.shared.backend.interface import Fenced, TooLarge, Unavailable
from tidelog.shared.messages.samples import MAX_LEAD
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.runtime.writer import RETRY_SECONDS

logger = structlog.get_logger()

_ROLLUP_BYTES = 8 * 2**20
"""A rollup that grows this large is written early, so that it always fits in one message."""
_PRUNE_SECONDS = 10
_LATE_SECONDS = 5


class History:
    """Its one writer calls `recover`, and then `append` and `roll_up`, one call at a time."""

    def __init__(self, store: Store, clock: Callable[[], Instant]) -> None:
        self.windows = Windows()
        """Each batch is added to these as it is stored."""
        self.cursor = Cursor()
        """The last message of the ingest buffer that has been stored."""
        self.own_cursor = Cursor()
        self.rollup_due: Instant | None = None
        self.problem = ""
        """Why the current record could not be stored yet."""
        self._store = store
        self._clock = clock
        self._last_batch = self._last_rollup = 0
        self._latest: Instant = 0
        self._pending = PendingRollup()
        """What the batches since the last rollup hold."""
        self._taken: Instant = 0
        self._pruned: Instant = 0

    async def recover(self) -> set[Series]:
        """Carry on from the last rollup. Returns the series of the last minute or two stored."""
        batches, rollups = (
            await self._store.batches.positions(),
            await self._store.rollups.positions(),
        )
        self._last_batch, self._last_rollup = batches.stop - 1, rollups.stop - 1
        rollup = await _newest(self._store.rollups, rollups, Rollup) or Rollup(0, 0, {})
        self._latest = rollup.latest
        if newest := await _newest(self._store.batches, batches, Batch):
            self.cursor, self.own_cursor = newest.cursor, newest.own_cursor
        # A rollup is ahead of the batches only if their stream was deleted, and began again.
        rolled = rollup.through if rollup.through <= self._last_batch else 0
        async with aclosing(
            _scan(self._store.batches, range(rolled + 1, batches.stop), Batch)
        ) as tail:
            async for batch in tail:
                self._take(batch)
        recent = {*rollup.minutes, *self._pending.series()}
        return {series for series in recent if not series.startswith(GAP_PREFIX)}

    async def append(self, points: list[Point], cursor: Cursor, own: Cursor | None = None) -> None:
        latest = max([point.time for point in points], default=0)
        batch = Batch(max(latest, self._latest), cursor, points, own or self.own_cursor)
        await self._put(self._store.batches, pack(batch), self._last_batch + 1)
        self._last_batch += 1
        self._take(batch)

    async def roll_up(self) -> None:
        """Write a rollup, if one is due."""
        if self.rollup_due is not None and (
            self._clock() >= self.rollup_due or self._pending.size >= _ROLLUP_BYTES
        ):
            rollup = Rollup(self._latest, self._last_batch, self._pending.buckets())
            try:
                await self._put(self._store.rollups, pack(rollup), self._last_rollup + 1)
                self._last_rollup += 1
            except TooLarge as error:
                logger.warning("dropped a rollup; raise NATS's max_payload", error=str(error))
            self._pending, self.rollup_due = PendingRollup(), None
            self.windows.forget_routes()  # Or the cache would grow as series come and go.

    async def load(self, new: list[Window]) -> None:
        """Fill windows from history, and add them to `windows`. Appends may continue meanwhile.

        Each batch reaches them exactly once: from here if it is already stored, else from `append`.
        """
        for window in new:
            self.windows.add(window)
        try:
            await self.read(new)
        except Unavailable:
            for window in new:
                self.windows.remove(window)
            raise

    async def read(self, windows: list[Window], until: Instant = inf) -> None:
        """Fill windows with what is stored at the moment of this call, oldest first.

        It stops at records that were written well after `until`, so it may miss late samples.
        """
        fine = [window for window in windows if not window.watch.by_the_minute]
        coarse = [window for window in windows if window.watch.by_the_minute]
        last_batch, last_rollup = self._last_batch, self._last_rollup
        if coarse:
            filled, since = Windows(coarse), min(window.since for window in coarse)
            wanted = lru_cache(maxsize=2**16)(filled.of)
            newest = self._pending.buckets(wanted)
            stored = _since(self._store.rollups, since, last_rollup, LazyRollup)
            async with aclosing(stored) as rollups:
                async for rollup in rollups:
                    filled.take_minutes(rollup.of(wanted))
                    if rollup.latest > until + MAX_LEAD + _LATE_SECONDS:
                        break
            filled.take_minutes(newest)
        if fine:
            filled, since = Windows(fine), min(window.since for window in fine)
            async with aclosing(_since(self._store.batches, since, last_batch, Batch)) as batches:
                async for batch in batches:
                    filled.take_points(batch.points)
                    if batch.points and batch.points[0].arrival > until + _LATE_SECONDS:
                        break

    def _take(self, batch: Batch) -> None:
        self.cursor, self._latest = batch.cursor, max(batch.latest, self._latest)
        self.own_cursor, now = batch.own_cursor, self._clock()
        if is_ahead(self._taken, now):
            # The clock stepped back. Drop samples that are now in the future, or they would count
            # twice.
            self.windows.forget_from(now)
        self._taken = now
        self.windows.take_points(batch.points)
        self._pending.take(batch.points)
        self.rollup_due = self.rollup_due or (now // MINUTE + 1) * MINUTE
        if abs(now - self._pruned) >= _PRUNE_SECONDS:
            self._pruned = now
            # Keep a margin, so that a delayed reading still finds its whole range.
            self.windows.slide(now - _PRUNE_SECONDS)

    async def _put(self, stream: RecordStream, data: bytes, position: int) -> None:
        """Return once it is stored. Raises Fenced if another copy's record got there first.

        An append that timed out may still land, so the same bytes are sent until that is known.
        """
        while True:
            try:
                try:
                    await stream.append(data, position)
                except Fenced:
                    if await stream.read(position) != data:
                        raise
            except Unavailable as error:
                self.problem = str(error)
                await asyncio.sleep(RETRY_SECONDS)
                with suppress(Unavailable):
                    await stream.positions()  # This recreates the stream if it was lost.
            else:
                self.problem = ""
                return


async def _newest(stream: RecordStream, positions: range, kind: type[S]) -> S | None:
    for position in reversed(positions):
        if record := unpack(await stream.read(position), kind):
            return record
    return None


async def positions_since(stream: RecordStream, time: Instant, last: int) -> range:
    """The positions up to `last`, skipping old records with no sample at or after `time`."""
    low, high = (await stream.positions()).start, last + 1
    while low < high:
        middle = (low + high) // 2
        record = unpack(await stream.read(middle), Stored)
        if record and record.latest < time:
            low = middle + 1
        else:
            high = middle
    return range(low, last + 1)


async def _since(
    stream: RecordStream, time: Instant, last: int, kind: type[S]
) -> AsyncGenerator[S, None]:
    async with aclosing(_scan(stream, await positions_since(stream, time, last), kind)) as records:
        async for found in records:
            yield found


async def _scan(stream: RecordStream, positions: range, kind: type[S]) -> AsyncGenerator[S, None]:
    async with aclosing(stream.scan(positions)) as stored:
        async for data in stored:
            if record := unpack(data, kind):
                yield record
            else:
                logger.warning("skipped a damaged record of metric history", kind=kind.__name__)
            await asyncio.sleep(0)  # A long history must not hold up the readings of others.
