"""Moves samples from the ingest buffers to history, in batches, and records what was lost.

Tidelog's own samples have a buffer to themselves, so that no publisher can crowd them out.
"""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from operator import attrgetter

from tidelog.services.metrics.ingest.silences import OVERDUE_SECONDS, Silences
from tidelog.services.metrics.ingest.validation import Checked, IngestStats, check
from tidelog.services.metrics.series import LiveSeries
from tidelog.services.metrics.storage.buckets import Point
from tidelog.services.metrics.storage.gaps import gap_point, metric_scope, published_scope
from tidelog.services.metrics.storage.history import History
from tidelog.services.metrics.storage.records import Cursor
from tidelog.services.metrics.storage.store import Epoch, IngestBuffer, Message, Store
from tidelog.services.metrics.waiting import wait
from tidelog.shared.backend.interface import TooLarge
from tidelog.shared.messages.samples import is_built_in
from tidelog.shared.model.alarms.metric_source import MetricSource
from tidelog.shared.model.base import Instant
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import run_together

BATCH_SECONDS = 0.1
_BATCH_BYTES = 2**19
"""Once this much is pending, a batch is stored before any more of that buffer is read."""
_MESSAGE_BYTES = 32
TRIM_SECONDS = 10.0
"""How often the buffers drop what is stored, which would otherwise fill NATS's memory."""

OVERFLOW = (
    "messages were lost unread, as the ingest buffer overflowed; "
    "the metrics service was down for too long, or samples come faster than it can store them"
)


@dataclass
class _Reader:
    """How far one ingest buffer has been read."""

    buffer: IngestBuffer
    stored: Cursor = field(default_factory=Cursor)
    epoch: Epoch | None = None
    waiting: list[Message] = field(default_factory=list)
    waiting_bytes: int = 0

    def take(self, count: int) -> list[Message]:
        taken, self.waiting = self.waiting[:count], self.waiting[count:]
        self.waiting_bytes -= sum(map(_size, taken))
        return taken


def _size(message: Message) -> int:
    return len(message.data) + _MESSAGE_BYTES


class Recorder:
    def __init__(
        self, runtime: Runtime, store: Store, history: History, stats: IngestStats
    ) -> None:
        self._runtime = runtime
        self._clock = runtime.backend.clock
        self._history = history
        self._stats = stats
        self.live = LiveSeries()
        self._published, self._own = _Reader(store.buffer), _Reader(store.own_buffer)
        self._readers = (self._published, self._own)
        self._silences = Silences(runtime.world, self.live)
        self._polled: set[tuple[str, str]] = set()
        """The metrics of MetricSources."""
        self._gaps: list[Point] = []
        """Those that are not stored yet."""
        self._wake_up = asyncio.Event()
        self._stored = asyncio.Event()
        self._storing = asyncio.Lock()

    async def recover(self) -> None:
        history, world = self._history, self._runtime.world
        recent = await history.recover()
        self._published.stored, self._own.stored = history.cursor, history.own_cursor
        last, now = self._last_arrival(), self._clock()
        for series in recent:
            self.live.admit(series, last, world.settings.max_series)
        self._silences.refresh()
        self._note_sources()
        if last and now - last > OVERDUE_SECONDS:
            # Nothing was scraped, polled or counted meanwhile.
            scopes = [{}, *(metric_scope(*metric) for metric in sorted(self._polled))]
            self._gaps += (gap_point(last + 1, now, "metrics", scope) for scope in scopes)

    async def run(self) -> None:
        await run_together(*map(self._collect, self._readers), self._store_regularly())

    async def catch_up(self) -> None:
        """Wait until history holds every sample from before this call, or the gap that it left."""
        await self._catch_up_with(self._published)
        await self.catch_up_with_own()

    async def catch_up_with_own(self) -> None:
        """The same, for Tidelog's own samples alone."""
        now = self._clock()
        await self._catch_up_with(self._own)
        self._note_outages()
        self._gaps += self._silences.ongoing(now)
        while self._gaps:
            self._wake_up.set()
            await self._stored.wait()

    def is_own(self, namespace: str, name: str) -> bool:
        """Whether Tidelog collects that metric, and nobody else publishes it."""
        metric = (namespace, name)
        is_collected = is_built_in(namespace) or metric in self._polled
        return is_collected and metric not in self.live.published

    def _note_sources(self) -> None:
        polled = (source.series for source in self._runtime.world.all(MetricSource))
        self._polled = {(series.namespace, series.name) for series in polled}

    async def _catch_up_with(self, reader: _Reader) -> None:
        end = await reader.buffer.end()
        while reader.stored < end:
            await self._stored.wait()

    async def _collect(self, reader: _Reader) -> None:
        async with aclosing(reader.buffer.follow(reader.stored)) as arrivals:
            async for messages in arrivals:
                for message in messages:
                    reader.waiting.append(message)
                    reader.waiting_bytes += _size(message)
                    while reader.waiting_bytes >= _BATCH_BYTES:
                        await self._store()
                self._wake_up.set()

    async def _store_regularly(self) -> None:
        loop = asyncio.get_running_loop()
        next_trim = loop.time() + TRIM_SECONDS
        while True:
            has_messages = any(reader.waiting for reader in self._readers)
            next_batch = loop.time() + (BATCH_SECONDS if has_messages else 0)
            await self._store()
            if loop.time() >= next_trim:
                next_trim = loop.time() + TRIM_SECONDS
                for reader in self._readers:
                    await reader.buffer.trim(reader.stored)
            deadlines = [due for due in (self._history.rollup_due, self.live.expires) if due]
            await wait(self._wake_up, min(deadlines, default=None), self._clock)
            await asyncio.sleep(next_batch - loop.time())

    async def _store(self) -> None:
        async with self._storing:
            self.live.expire(self._clock())
            await self._history.roll_up()
            self._note_outages()
            if self._gaps or any(reader.waiting for reader in self._readers):
                self._stats.add(await self._append(), self._clock())
                self._stored.set()
                self._stored.clear()
            self._runtime.details.update(samples=self._stats.shown(), series=len(self.live))

    async def _append(self) -> Checked:
        since = self._last_arrival()
        self._note_sources()
        checked, cursor = self._read(self._published)
        own, own_cursor = self._read(self._own)
        self._gaps += self._silences.between(own.points)
        self._silences.refresh()
        checked.rejected.update(own.rejected)
        if own.points:
            checked.points.extend(own.points)
            checked.points.sort(key=attrgetter("arrival"))
        gaps = list(self._gaps)
        try:
            await self._history.append(gaps + checked.points, cursor, own_cursor)
        except TooLarge:
            until = max(cursor, own_cursor).time
            too_large = gap_point(since or until, until, "size")
            await self._history.append([*gaps, too_large], cursor, own_cursor)
            reason = "the batch is too large for this NATS server; raise its max_payload"
            checked.rejected[reason] += len(checked.points)
            checked.points.clear()
        del self._gaps[: len(gaps)]
        self._published.stored, self._own.stored = cursor, own_cursor
        return checked

    def _read(self, reader: _Reader) -> tuple[Checked, Cursor]:
        checked = check(
            ((cursor.time, data) for cursor, data in reader.waiting),
            self._runtime.world.settings,
            self.live,
            self._history.windows.watches_of,
        )
        messages = reader.take(checked.messages)
        if reader.waiting:
            self._wake_up.set()
        if reader is self._published:
            self.live.note_published({point.series for point in checked.points})
        last = reader.stored
        for cursor, _ in messages:
            if cursor.position <= last.position:  # The buffer has started again.
                created = reader.buffer.epoch.created
                if created <= last.time:  # As in a cluster, which keeps an emptied stream.
                    self._gaps.append(gap_point(self._last_arrival(), cursor.time, "nats"))
                last = Cursor(max(last.microseconds, int(created * 1e6)))
            if (lost := cursor.position - last.position - 1) and (since := self._since(last)):
                checked.rejected[OVERFLOW] += lost
                self._gaps += self._overflow(reader, since, cursor.time)
            last = cursor
        for (namespace, name), time in checked.over_limit.items():
            self._gaps.append(gap_point(time, last.time, "limit", metric_scope(namespace, name)))
        return checked, last

    def _since(self, last: Cursor) -> Instant:
        """When a loss after this message can have begun. 0 if nothing was ever recorded."""
        return last.time or self._last_arrival()

    def _overflow(self, reader: _Reader, since: Instant, until: Instant) -> Iterator[Point]:
        if reader is self._own:
            yield gap_point(since, until, "overflow")
            return
        yield gap_point(
            since, until, "overflow", published_scope(self._polled - self.live.published)
        )
        for namespace, name in self.live.published:
            if is_built_in(namespace) and self._history.windows.has_metric(namespace, name):
                yield gap_point(since, until, "overflow", metric_scope(namespace, name))

    def _note_outages(self) -> None:
        """A buffer that is new, or has a new leader, received nothing for a while before."""
        last = self._last_arrival()
        for reader in self._readers:
            before, epoch = reader.epoch, reader.buffer.epoch
            reader.epoch = epoch
            if not last or epoch == before:
                continue
            if epoch.created > last:
                self._gaps.append(gap_point(last, epoch.created, "nats"))
            elif before:
                self._gaps.append(gap_point(last, self._clock(), "nats"))

    def _last_arrival(self) -> Instant:
        return max(reader.stored for reader in self._readers).time
