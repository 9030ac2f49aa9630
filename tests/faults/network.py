"""The log, the bus and the clock, as each copy of a service finds them on a bad day.

All share one backend. A context variable says which copy is calling, as every task and timer
inherits it from the one that the copy was started in.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import aclosing, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from tidelog.shared.backend.interface import Fenced, Unavailable
from tidelog.shared.runtime.runtime import Runtime

LONGEST_DELAY = 8
_DELAYS = (0.001, 0.01, 0.05, 0.3, 1.7)
_TIMEOUT = 1


@dataclass(eq=False)
class Copy:
    service: str
    runtime: Runtime | None = None
    crash: Callable[[], None] = lambda: None
    dead: bool = False
    cut_off: bool = False
    paused: bool = False
    postponed: list = field(default_factory=list)
    """What would have run while it was paused."""
    fuse: int = 0
    """It crashes this many steps from now. A step is either side of an append, or a send."""
    appending: bool = False
    appended: int = 0

    def step(self):
        self.fuse -= 1
        if self.fuse == 0:
            self.crash()
        if self.dead:
            raise asyncio.CancelledError
        if self.cut_off:
            raise Unavailable("the connection is down")

    @property
    def is_committing(self):
        return self.appending or self.runtime.world.position < self.appended


USER = Copy("user")
CALLER = ContextVar("caller", default=USER)


@dataclass
class Weather:
    """The chance of each mishap."""

    lost: float = 0
    late: float = 0
    repeated: float = 0
    unsure: float = 0


class Network:
    def __init__(self, dice):
        self.dice = dice
        self.weather = Weather()
        self.skews = {}
        """How far each service's clock is ahead."""
        self.authors = {}
        """The copy that wrote each position."""
        self._stragglers = set()

    def befalls(self, chance):
        return chance and self.dice.random() < chance

    async def dawdle(self):
        if self.befalls(self.weather.late):
            await asyncio.sleep(self.dice.choice(_DELAYS))

    def later(self, send, *arguments):
        """It is on the wire, so it arrives whatever becomes of its sender."""

        async def arrive():
            await asyncio.sleep(self.dice.choice((*_DELAYS, 4, LONGEST_DELAY)))
            with suppress(Fenced):
                await send(*arguments)

        token = CALLER.set(USER)
        task = asyncio.create_task(arrive())
        CALLER.reset(token)
        self._stragglers.add(task)
        task.add_done_callback(self._stragglers.discard)

    @property
    def in_flight(self):
        return list(self._stragglers)

    def clock(self, true_clock):
        return lambda: true_clock() + self.skews.get(CALLER.get().service, 0)


class FaultyLog:
    def __init__(self, log, network):
        self._log, self._network = log, network

    async def append(self, writer, data, previous):
        copy, network = CALLER.get(), self._network

        async def land():
            position = copy.appended = await self._log.append(writer, data, previous)
            network.authors[position] = copy
            return position

        copy.appending = True
        copy.step()
        if network.befalls(network.weather.unsure):
            outcome = network.dice.choice(["lands", "lands late", "is lost"])
            if outcome == "lands":
                with suppress(Fenced):
                    await land()
            elif outcome == "lands late":
                network.later(land)
            copy.step()
            await asyncio.sleep(_TIMEOUT)
            raise Unavailable("timed out")
        await network.dawdle()
        try:
            position = await land()
        except Fenced:
            copy.appending = False
            raise
        copy.step()
        copy.appending = False
        return position

    async def follow(self, after):
        copy = CALLER.get()
        async with aclosing(self._log.follow(after)) as batches:
            async for batch in batches:
                # A reader may decide between any two commits.
                stormy = self._network.weather.late and len(batch) > 1
                cut = self._network.dice.randrange(len(batch)) if stormy else 0
                for part in filter(None, (batch[:cut], batch[cut:])):
                    await self._network.dawdle()
                    while copy.cut_off:
                        await asyncio.sleep(0.25)
                    yield part

    async def read(self, position):
        CALLER.get().step()
        return await self._log.read(position)

    async def end(self):
        CALLER.get().step()
        return await self._log.end()

    async def latest(self, writer):
        CALLER.get().step()
        return await self._log.latest(writer)


class FaultyBus:
    def __init__(self, bus, network):
        self._bus, self._network = bus, network

    async def publish(self, subject, data):
        self._send(subject, data)
        if self._network.befalls(self._network.weather.late):
            self._network.later(self._bus.publish, subject, data)
        else:
            await self._bus.publish(subject, data)

    async def request(self, subject, data, timeout):
        self._send(subject, data)
        return await self._bus.request(subject, data, timeout)

    def serve(self, subject, handler):
        copy, network = CALLER.get(), self._network

        def is_deaf():
            return copy.dead or copy.cut_off or network.befalls(network.weather.lost)

        async def handle(data):
            if copy.paused or CALLER.get() is not copy:
                CALLER.set(copy)
                await asyncio.sleep(0)
            await network.dawdle()
            answer = None if is_deaf() else await handler(data)
            return None if answer is None or is_deaf() else answer

        return self._bus.serve(subject, handle)

    def _send(self, subject, data):
        CALLER.get().step()
        if self._network.befalls(self._network.weather.repeated):
            self._network.later(self._bus.publish, subject, data)


class PausableQueue(deque):
    """In place of an event loop's queue, it holds back all that a paused copy would run."""

    def append(self, handle):
        copy = handle._context.get(CALLER, USER)
        if copy.paused:
            copy.postponed.append(handle)
        else:
            super().append(handle)
