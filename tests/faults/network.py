"""A log, bus and clock with injected faults, as each instance of a service sees them.

All share one backend. A context variable says which instance is calling: every task and timer
inherits it from the one that the instance was started in.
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
class Instance:
    service: str
    runtime: Runtime | None = None
    crash: Callable[[], None] = lambda: None
    dead: bool = False
    cut_off: bool = False
    paused: bool = False
    hung_at: float | None = None
    """When it was paused for good."""
    heard: bool = False
    """Whether it has sent a heartbeat since its supervisor's last check."""
    postponed: list = field(default_factory=list)
    """What would have run while it was paused."""
    steps_until_crash: int = 0
    """It crashes this many steps from now. A step is either side of an append, or a send."""
    appending: bool = False
    appended: int = 0

    def step(self):
        self.steps_until_crash -= 1
        if self.steps_until_crash == 0:
            self.crash()
        if self.dead:
            raise asyncio.CancelledError
        if self.cut_off:
            raise Unavailable("the connection is down")

    @property
    def is_committing(self):
        return self.appending or self.runtime.world.position < self.appended


USER = Instance("user")
CALLER = ContextVar("caller", default=USER)


@dataclass
class FaultRates:
    """The probability of each network fault."""

    lost: float = 0
    late: float = 0
    repeated: float = 0
    unsure: float = 0


class Network:
    def __init__(self, rng):
        self.rng = rng
        self.fault_rates = FaultRates()
        self.skews = {}
        """How far each service's clock is ahead."""
        self.authors = {}
        """The instance that wrote each position."""
        self._delayed = set()

    def happens(self, chance):
        return chance and self.rng.random() < chance

    async def maybe_delay(self):
        if self.happens(self.fault_rates.late):
            await asyncio.sleep(self.rng.choice(_DELAYS))

    def later(self, send, *arguments):
        """It is on the wire, so it arrives whatever becomes of its sender."""

        async def arrive():
            await asyncio.sleep(self.rng.choice((*_DELAYS, 4, LONGEST_DELAY)))
            with suppress(Fenced):
                await send(*arguments)

        token = CALLER.set(USER)
        task = asyncio.create_task(arrive())
        CALLER.reset(token)
        self._delayed.add(task)
        task.add_done_callback(self._delayed.discard)

    @property
    def in_flight(self):
        return list(self._delayed)

    def clock(self, true_clock):
        return lambda: true_clock() + self.skews.get(CALLER.get().service, 0)


class FaultyLog:
    def __init__(self, log, network):
        self._log, self._network = log, network

    async def append(self, writer, data, previous):
        instance, network = CALLER.get(), self._network

        async def land():
            position = instance.appended = await self._log.append(writer, data, previous)
            network.authors[position] = instance
            return position

        instance.appending = True
        instance.step()
        if network.happens(network.fault_rates.unsure):
            outcome = network.rng.choice(["lands", "lands late", "is lost"])
            if outcome == "lands":
                with suppress(Fenced):
                    await land()
            elif outcome == "lands late":
                network.later(land)
            instance.step()
            await asyncio.sleep(_TIMEOUT)
            raise Unavailable("timed out")
        await network.maybe_delay()
        try:
            position = await land()
        except Fenced:
            instance.appending = False
            raise
        instance.step()
        instance.appending = False
        return position

    async def follow(self, after):
        instance = CALLER.get()
        async with aclosing(self._log.follow(after)) as batches:
            async for batch in batches:
                # A reader may decide between any two commits.
                splits = self._network.fault_rates.late and len(batch) > 1
                cut = self._network.rng.randrange(len(batch)) if splits else 0
                for part in filter(None, (batch[:cut], batch[cut:])):
                    await self._network.maybe_delay()
                    while instance.cut_off:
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
        if self._network.happens(self._network.fault_rates.late):
            self._network.later(self._bus.publish, subject, data)
        else:
            await self._bus.publish(subject, data)

    async def request(self, subject, data, timeout):
        self._send(subject, data)
        return await self._bus.request(subject, data, timeout)

    def serve(self, subject, handler):
        instance, network = CALLER.get(), self._network

        def drops_message():
            return instance.dead or instance.cut_off or network.happens(network.fault_rates.lost)

        async def handle(data):
            if instance.paused or CALLER.get() is not instance:
                CALLER.set(instance)
                await asyncio.sleep(0)
            await network.maybe_delay()
            answer = None if drops_message() else await handler(data)
            return None if answer is None or drops_message() else answer

        return self._bus.serve(subject, handle)

    def _send(self, subject, data):
        CALLER.get().step()
        if self._network.happens(self._network.fault_rates.repeated):
            self._network.later(self._bus.publish, subject, data)


class PausableQueue(deque):
    """In place of an event loop's queue, it holds back all that a paused instance would run."""

    def append(self, handle):
        instance = handle._context.get(CALLER, USER)
        if instance.paused:
            instance.postponed.append(handle)
        else:
            super().append(handle)
