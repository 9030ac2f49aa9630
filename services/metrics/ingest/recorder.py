"""Moves published samples from the ingest buffer to history, in batches."""

import asyncio
from contextlib import aclosing

from tidelog.services.metrics.ingest.validation import Checked, IngestStats, check
from tidelog.services.metrics.series import LiveSeries
from tidelog.services.metrics.storage.history import History
from tidelog.services.metrics.storage.store import IngestBuffer, Message
from tidelog.services.metrics.waiting import wait
from tidelog.shared.backend.interface import TooLarge
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import run_together

BATCH_SECONDS = 0.1
_BATCH_BYTES = 2**19
"""Once this much is pending, a batch is stored before any more of the buffer is read."""
_MESSAGE_BYTES = 32

OVERFLOW = (
    "messages were lost unread, as the ingest buffer overflowed; "
    "the metrics service was down for too long, or samples come faster than it can store them"
)


class Recorder:
    def __init__(
        self, runtime: Runtime, buffer: IngestBuffer, history: History, stats: IngestStats
    ) -> None:
        self._runtime = runtime
        self._clock = runtime.backend.clock
        self._buffer = buffer
        self._history = history
        self._stats = stats
        self.live = LiveSeries()
        self._waiting: list[Message] = []
        self._waiting_bytes = 0
        self._wake_up = asyncio.Event()
        self._stored = asyncio.Event()
        self._storing = asyncio.Lock()

    async def recover(self) -> None:
        for series in await self._history.recover():
            self.live.admit(
                series, self._history.cursor.time, self._runtime.world.settings.max_series
            )

    async def run(self) -> None:
        await run_together(self._collect(), self._store_regularly())

    async def catch_up(self) -> None:
        """Wait until history holds every sample that was published before this call."""
        end = await self._buffer.end()
        while self._history.cursor < end:
            await self._stored.wait()

    async def _collect(self) -> None:
        async with aclosing(self._buffer.follow(self._history.cursor)) as arrivals:
            async for messages in arrivals:
                for message in messages:
                    self._waiting.append(message)
                    self._waiting_bytes += len(message.data) + _MESSAGE_BYTES
                    if self._waiting_bytes >= _BATCH_BYTES:
                        await self._store()
                self._wake_up.set()

    async def _store_regularly(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            next_batch = loop.time() + (BATCH_SECONDS if self._waiting else 0)
            await self._store()
            deadlines = [due for due in (self._history.rollup_due, self.live.expires) if due]
            await wait(self._wake_up, min(deadlines, default=None), self._clock)
            await asyncio.sleep(next_batch - loop.time())

    async def _store(self) -> None:
        async with self._storing:
            self.live.expire(self._clock())
            await self._history.roll_up()
            messages, self._waiting, self._waiting_bytes = self._waiting, [], 0
            if messages:
                self._stats.add(await self._append(messages), self._clock())
                self._stored.set()
                self._stored.clear()
            self._runtime.details.update(samples=self._stats.shown(), series=len(self.live))

    async def _append(self, messages: list[Message]) -> Checked:
        history, last = self._history, messages[-1].cursor
        checked = check(
            ((cursor.time, data) for cursor, data in messages),
            self._runtime.world.settings,
            self.live,
            history.windows.of,
        )
        lost = last.position - history.cursor.position - len(messages)
        if history.cursor.position and lost > 0:
            checked.rejected[OVERFLOW] += lost
        try:
            await history.append(checked.points, last)
        except TooLarge:
            await history.append([], last)
            reason = "the batch is too large for this NATS server; raise its max_payload"
            checked.rejected[reason] += len(checked.points)
            checked.points.clear()
        return checked
