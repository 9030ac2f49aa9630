"""Keeps a track for whatever the world's alarms watch, and sends their readings on time."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from tidelog.services.metrics.history import History
from tidelog.services.metrics.measuring import (
    GRACE_SECONDS,
    Track,
    Watch,
    latest_boundary,
    read_alarm,
    watch_of,
)
from tidelog.services.metrics.waiting import wait
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.config import ALARMS
from tidelog.shared.model.alarms import Alarm
from tidelog.shared.model.base import Instant, Resource, Uid
from tidelog.shared.model.commit import Entry
from tidelog.shared.runtime.client import send_signal
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import run_together
from tidelog.shared.runtime.writer import RETRY_SECONDS

_BEHIND_SECONDS = 3.0


@dataclass
class _Watcher:
    alarm: Alarm
    watch: Watch
    sent: int | None = None
    """The time of its last reading."""


class Readings:
    def __init__(
        self, runtime: Runtime, history: History, catch_up: Callable[[], Awaitable[None]]
    ) -> None:
        self.trouble = ""
        """Why readings are being held back."""
        self._runtime = runtime
        self._clock = runtime.backend.clock
        self._history = history
        self._catch_up = catch_up
        self._watchers: dict[Uid, _Watcher] = {}
        self._wanted: Counter[Watch] = Counter()
        self._loaded: dict[Watch, Track] = {}
        self._stirred = asyncio.Event()
        # Days of rollups take a while to read, so they have a loader of their own.
        self._to_load = {by_the_minute: asyncio.Event() for by_the_minute in (False, True)}

    async def run(self) -> None:
        with self._runtime.replica.listening(self._notice):
            for alarm in self._runtime.world.all(Alarm):
                self._review(alarm.uid)
            await run_together(self._send_when_due(), *map(self._load_new, self._to_load))

    def _notice(self, _: Entry, changed: list[Resource]) -> None:
        for resource in changed:
            if isinstance(resource, Alarm):
                self._review(resource.uid)

    def _review(self, uid: Uid) -> None:
        alarm, old = self._runtime.world.get(Alarm, uid), self._watchers.get(uid)
        if alarm and old and alarm.generation == old.alarm.generation:
            return
        self._watchers.pop(uid, None)
        if alarm:
            watch = watch_of(alarm)
            self._watchers[uid] = _Watcher(alarm, watch)
            self._wanted[watch] += 1
            self._to_load[watch.by_the_minute].set()
        if old:
            self._release(old.watch)
        self._stirred.set()

    def _release(self, watch: Watch) -> None:
        self._wanted[watch] -= 1
        if not self._wanted[watch]:
            del self._wanted[watch]
            if track := self._loaded.pop(watch, None):
                self._history.tracks.remove(track)

    async def _load_new(self, by_the_minute: bool) -> None:
        asked = self._to_load[by_the_minute]
        while True:
            await asked.wait()
            asked.clear()
            new = [
                Track(watch, self._clock())
                for watch in self._wanted
                if watch.by_the_minute == by_the_minute and watch not in self._loaded
            ]
            try:
                await self._history.load(new)
            except Unavailable:
                await asyncio.sleep(RETRY_SECONDS)
                asked.set()
                continue
            for track in new:
                if track.watch in self._wanted:
                    self._loaded[track.watch] = track
                else:
                    self._history.tracks.remove(track)
            self._stirred.set()

    async def _send_when_due(self) -> None:
        while True:
            now = self._clock()
            if due := [
                watcher for watcher in self._watchers.values() if self._is_due(watcher, now)
            ]:
                if not await self._has_caught_up():
                    continue
                for watcher in due:
                    await self._send(watcher, now)
            self.trouble = ""
            intervals = {watcher.alarm.spec.interval for watcher in self._watchers.values()}
            times = (latest_boundary(every, now) + every + GRACE_SECONDS for every in intervals)
            await wait(self._stirred, min(times, default=None), self._clock)

    def _is_due(self, watcher: _Watcher, now: Instant) -> bool:
        # Not "later than": if the clock is set back, readings must go on.
        boundary = latest_boundary(watcher.alarm.spec.interval, now)
        return boundary != watcher.sent and watcher.watch in self._loaded

    async def _has_caught_up(self) -> bool:
        """Samples that are published but not yet stored would look like missing data."""
        try:
            async with asyncio.timeout(_BEHIND_SECONDS):
                await self._catch_up()
        except TimeoutError:
            self.trouble = "behind with the published samples, so alarms get no readings"
        except Unavailable as error:
            self.trouble = str(error)
            await asyncio.sleep(RETRY_SECONDS)
        else:
            return True
        return False

    async def _send(self, watcher: _Watcher, now: Instant) -> None:
        track, alarm = self._loaded.get(watcher.watch), watcher.alarm
        if track and self._watchers.get(alarm.uid) is watcher:
            watcher.sent = latest_boundary(alarm.spec.interval, now)
            reading = read_alarm(alarm, track, watcher.sent)
            track.move_on(now)
            await send_signal(self._runtime.backend.bus, ALARMS, reading)
