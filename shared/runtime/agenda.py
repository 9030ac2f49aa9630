"""What a service has to decide next."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import NamedTuple

from tidelog.shared.model.base import Instant, Seconds, Uid
from tidelog.shared.model.log.answers import Answer
from tidelog.shared.model.log.commit import AnyInput
from tidelog.shared.model.log.inputs import Look, Signals

# `now` is kept to the millisecond, so a timer has to outlast the rounding.
_TIMER_SLACK = 0.001
_NAP_SECONDS = 60


class Job(NamedTuple):
    input: AnyInput
    done: asyncio.Future[Answer] | None = None


class Agenda:
    """First come, first served. But a resource waits in line once, however often it is woken."""

    def __init__(self, clock: Callable[[], Instant]) -> None:
        self._clock = clock
        self._jobs: OrderedDict[Hashable, Job] = OrderedDict()
        self._timers: dict[Uid, asyncio.TimerHandle] = {}
        self._newest: dict[Uid, dict[str, tuple[int, Instant]]] = {}
        self._filled = asyncio.Event()

    def look(self, uid: Uid) -> None:
        if uid not in self._jobs:
            self._add(uid, Job(Look(uid)))

    def look_at(self, uid: Uid, time: Instant | None) -> None:
        """Set or clear the resource's one timer."""
        if timer := self._timers.pop(uid, None):
            timer.cancel()
        if time is not None:
            self._sleep(uid, time, time - self._clock())

    def _sleep(self, uid: Uid, time: Instant, longest: Seconds) -> None:
        """In naps, as a timer does not notice when the clock jumps or the machine has slept."""
        later, left = asyncio.get_running_loop().call_later, min(longest, time - self._clock())
        if left > _NAP_SECONDS:
            self._timers[uid] = later(_NAP_SECONDS, self._sleep, uid, time, left - _NAP_SECONDS)
        else:
            self._timers[uid] = later(left + _TIMER_SLACK, self.look, uid)

    def signal(self, signal: Signals) -> None:
        """Take a signal in place of an older one, and drop one that is late or repeated."""
        newest, age = self._newest.setdefault(signal.uid, {}), (signal.generation, signal.time)
        last = newest.get(signal.topic)
        # One from the future means that a clock was set back. It must not shut out the rest.
        if last is None or age > last or last[1] > self._clock() + 5:
            newest[signal.topic] = age
            self._add((signal.uid, signal.topic), Job(signal))

    def submit(self, given: AnyInput) -> asyncio.Future[Answer]:
        done: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._add(done, Job(given, done))
        return done

    def forget(self, uid: Uid) -> None:
        self._newest.pop(uid, None)

    async def next(self) -> Job:
        # Deciding never waits, so give the follower and the sockets their turn.
        await asyncio.sleep(0)
        while not self._jobs:
            self._filled.clear()
            await self._filled.wait()
        return self._jobs.popitem(last=False)[1]

    def clear(self) -> None:
        for uid in list(self._timers):
            self.look_at(uid, None)
        self._jobs.clear()
        self._newest.clear()

    def _add(self, key: Hashable, job: Job) -> None:
        self._jobs[key] = job
        self._filled.set()
