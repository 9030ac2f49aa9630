"""A service's work queue: resources to reconcile, commands, signals and timers."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import NamedTuple

from tidelog.shared.model.base import Instant, Seconds, Uid
from tidelog.shared.model.log.answers import Answer
from tidelog.shared.model.log.commit import AnyInput
from tidelog.shared.model.log.inputs import Reconcile, Signals

# `now` is rounded to the millisecond, so a timer fires 1 ms late to be sure that it is due.
TIMER_SLACK = 0.001
_MAX_SLEEP_SECONDS = 60


class Job(NamedTuple):
    input: AnyInput
    done: asyncio.Future[Answer] | None = None


class WorkQueue:
    """A FIFO queue in which a resource appears at most once, as in a Kubernetes controller's."""

    def __init__(self, clock: Callable[[], Instant]) -> None:
        self._clock = clock
        self._jobs: OrderedDict[Hashable, Job] = OrderedDict()
        self._timers: dict[Uid, asyncio.TimerHandle] = {}
        self._newest: dict[Uid, dict[str, tuple[int, Instant]]] = {}
        self._not_empty = asyncio.Event()

    def look(self, uid: Uid) -> None:
        if uid not in self._jobs:
            self._add(uid, Job(Reconcile(uid)))

    def look_at(self, uid: Uid, time: Instant | None) -> None:
        """Queue the resource at `time`, replacing its earlier timer. None only cancels that."""
        if timer := self._timers.pop(uid, None):
            timer.cancel()
        if time is not None:
            self._sleep(uid, time, time - self._clock())

    def _sleep(self, uid: Uid, time: Instant, longest: Seconds) -> None:
        """Sleep in short steps, since a loop timer ignores clock changes and system suspend."""
        call_later = asyncio.get_running_loop().call_later
        left = min(longest, time - self._clock())
        if left > _MAX_SLEEP_SECONDS:
            self._timers[uid] = call_later(
                _MAX_SLEEP_SECONDS, self._sleep, uid, time, left - _MAX_SLEEP_SECONDS
            )
        else:
            self._timers[uid] = call_later(left + TIMER_SLACK, self.look, uid)

    def signal(self, signal: Signals) -> None:
        """Queue a signal, replacing an older one on its topic. Drop a late or duplicate one."""
        newest = self._newest.setdefault(signal.uid, {})
        order = (signal.generation, signal.time)
        last = newest.get(signal.topic)
        # If the last signal is in the future, a clock was set back: accept the older one.
        if last is None or order > last or last[1] > self._clock() + 5:
            newest[signal.topic] = order
            self._add((signal.uid, signal.topic), Job(signal))

    def submit(self, given: AnyInput) -> asyncio.Future[Answer]:
        done: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._add(done, Job(given, done))
        return done

    def forget(self, uid: Uid) -> None:
        self._newest.pop(uid, None)

    async def next(self) -> Job:
        # Rules never await, so yield to the event loop between jobs.
        await asyncio.sleep(0)
        while not self._jobs:
            self._not_empty.clear()
            await self._not_empty.wait()
        return self._jobs.popitem(last=False)[1]

    def clear(self) -> None:
        for uid in list(self._timers):
            self.look_at(uid, None)
        self._jobs.clear()
        self._newest.clear()

    def _add(self, key: Hashable, job: Job) -> None:
        self._jobs[key] = job
        self._not_empty.set()
