"""Watches each alarm's metric, and sends the alarm a reading at each evaluation interval."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from tidelog.services.metrics.readings.alarm_datapoints import cadence_of, read_alarm, watch_of
from tidelog.services.metrics.readings.watches import BEHIND_SECONDS, Watches
from tidelog.services.metrics.series import LiveSeries
from tidelog.services.metrics.similar_series import nearest, unusable_samples
from tidelog.services.metrics.storage.windows import Cadence, Watch, Window
from tidelog.services.metrics.waiting import wait
from tidelog.shared.config import ALARMS
from tidelog.shared.model.alarms.alarm import Alarm
from tidelog.shared.model.base import Instant, Resource, Uid
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.common.gaps import Gap
from tidelog.shared.model.common.series import NearMiss
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.inputs import AlarmReading
from tidelog.shared.runtime.client import send_signal
from tidelog.shared.runtime.runtime import Runtime

_SEARCHED_PER_SECOND = 200
"""Limits an alarm with no data to searching this many series a second for a similar one."""
_RETRY_SECONDS = 0.05


@dataclass
class _Watcher:
    alarm: Alarm
    cadence: Cadence
    watch: Watch
    sent: int | None = None
    """The time of its last reading."""
    behind_since: int | None = None
    nearest: NearMiss | None = None
    searched: tuple[int, Instant] = (-1, 0)
    """The value of `LiveSeries.changes` when `nearest` was computed, and the time."""


class AlarmReadings:
    def __init__(self, runtime: Runtime, watches: Watches, live: LiveSeries) -> None:
        self._runtime = runtime
        self._clock = runtime.backend.clock
        self._watches = watches
        self._live = live
        self._watchers: dict[Uid, _Watcher] = {}
        self._wake_up = asyncio.Event()
        watches.on_change.append(self._wake_up.set)

    async def run(self) -> None:
        with self._runtime.replica.listening(self._on_commit):
            for alarm in self._runtime.world.all(Alarm):
                self._sync(alarm.uid)
            await self._send_when_due()

    def _on_commit(self, _: Entry, changed: list[Resource]) -> None:
        for resource in changed:
            if isinstance(resource, Alarm):
                self._sync(resource.uid)

    def _sync(self, uid: Uid) -> None:
        alarm, old = self._runtime.world.get(Alarm, uid), self._watchers.get(uid)
        if alarm and old and alarm.generation == old.alarm.generation:
            return
        self._watchers.pop(uid, None)
        if alarm:
            cadence = cadence_of(alarm)
            watcher = _Watcher(alarm, cadence, watch_of(alarm)._replace(cadence=cadence))
            self._watchers[uid] = watcher
            self._watches.hold(watcher.watch)
        if old:
            self._watches.release(old.watch)
        self._wake_up.set()

    async def _send_when_due(self) -> None:
        while True:
            now = self._clock()
            if due := [each for each in self._watchers.values() if self._is_due(each, now)]:
                published = [each for each in due if not self._watches.are_own([each.watch])]
                is_complete = await self._watches.catches_up(self, needs_published=bool(published))
                if self._clock() - now > BEHIND_SECONDS:
                    continue  # What was due has gone stale.
                ready = [each for each in due if is_complete or self._watches.are_own([each.watch])]
                readings = self._read_all(ready, now)
                if len(ready) < len(due):
                    readings += self._missed(published, now)
                for reading in readings:
                    await send_signal(self._runtime.backend.bus, ALARMS, reading)
                if len(ready) < len(due):
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
            self._watches.forget(self)
            times = (
                cadence.after(now) for cadence in {each.cadence for each in self._watchers.values()}
            )
            await wait(self._wake_up, min(times, default=None), self._clock)

    def _is_due(self, watcher: _Watcher, now: Instant) -> bool:
        # Each period is read once, unless the clock has stepped back too far to wait for it.
        boundary, sent = watcher.cadence.latest(now), watcher.sent
        is_new = sent is None or boundary > sent or is_ahead(sent, now)
        return is_new and self._watches.window(watcher.watch) is not None

    def _missed(self, watchers: list[_Watcher], now: Instant) -> Iterator[AlarmReading]:
        """While the service is behind, tell each alarm of the period that it could not read."""
        for watcher in watchers:
            interval, window = watcher.cadence.interval, self._watches.window(watcher.watch)
            time = watcher.cadence.latest(now) - interval
            if window and watcher.sent is not None and watcher.sent < time:
                watcher.behind_since = min(watcher.behind_since or time, watcher.sent)
                watcher.sent, unread = time, Gap(watcher.behind_since, time, "behind")
                yield read_alarm(watcher.alarm, window, time, unread)

    def _read_all(self, due: list[_Watcher], now: Instant) -> list[AlarmReading]:
        current = [each for each in due if self._watchers.get(each.alarm.uid) is each]
        windows = [
            (each, window) for each in current if (window := self._watches.window(each.watch))
        ]
        readings = [self._read(watcher, window, now) for watcher, window in windows]
        for watcher, window in windows:
            window.admit(watcher.cadence.after(now), self._clock())
        return readings

    def _read(self, watcher: _Watcher, window: Window, now: Instant) -> AlarmReading:
        time = watcher.cadence.latest(now)
        # A new alarm is read at once, without waiting for the next interval.
        window.admit(now if watcher.sent is None else time + watcher.cadence.delay, self._clock())
        watcher.sent, reading = time, read_alarm(watcher.alarm, window, time)
        watcher.behind_since = None
        if reading.datapoints or reading.lost:
            # Should the data stop, search afresh, even if no series has come or gone.
            watcher.nearest, watcher.searched = None, (-1, watcher.searched[1])
            return reading
        return replace(reading, near_miss=self._near_miss(watcher, window, time))

    def _near_miss(self, watcher: _Watcher, window: Window, time: int) -> NearMiss | None:
        spec, live = watcher.alarm.spec, self._live
        changes, searched = watcher.searched
        if changes != live.changes and abs(time - searched) * _SEARCHED_PER_SECOND >= len(live):
            watcher.nearest, watcher.searched = nearest(watcher.watch, live), (live.changes, time)
        return (
            unusable_samples(window, time - spec.range_periods * spec.period, time)
            or watcher.nearest
        )
