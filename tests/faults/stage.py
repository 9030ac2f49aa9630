"""The harness, with what it takes to be cruel to it."""

from contextvars import copy_context
from functools import cache, partial
from unittest.mock import patch

from tests.faults.network import CALLER, USER, Copy, FaultyBus, FaultyLog, Network, PausableQueue
from tidelog.services.replay.virtual.harness import Harness
from tidelog.shared.model.log.commit import unseal
from tidelog.shared.runtime import replica

START = 1_800_000_050
"""Ten seconds before a full minute, when schedules run."""

_WAITED_FOR = 30


class Stage(Harness):
    def __init__(self, dice, **options):
        super().__init__(START, **options)
        self.network = network = Network(dice)
        self.copies = []
        """The living ones."""
        # Every service has been given this very backend. Only the observer keeps the sound log.
        vars(self.backend).update(
            log=FaultyLog(self.backend.log, network),
            bus=FaultyBus(self.backend.bus, network),
            clock=network.clock(self.backend.clock),
        )
        self._loop._ready = PausableQueue(self._loop._ready)
        self._strays = []
        self.setbacks = 0
        """How often all clocks have gone back too far to be waited for."""
        self._furthest = self.now

    def __exit__(self, *details):
        for copy in list(self.copies):
            self.crash(copy)
        for number, task in enumerate(self._strays + self.network.in_flight):
            self._tasks[f"leftover {number}"] = task
        super().__exit__(*details)

    @property
    def services(self):
        return list(self._builders)

    @property
    def elapsed(self):
        return self._loop.time()

    def listening(self, listener):
        """What it raises stops the world, as services that fight may let no more time pass."""

        def listen(*news):
            try:
                listener(*news)
            except Exception:
                for copy in self.copies:
                    copy.paused = True
                raise

        return self._replica.listening(listen)

    def decoding_once(self):
        """The copies share what they decode. The observer does not, so a change to it shows."""
        shared = cache(unseal)

        def decode(position, data):
            return (unseal if CALLER.get() is USER else shared)(position, data)

        return patch.object(replica, "unseal", decode)

    def jump(self, seconds):
        self._furthest = max(self._furthest, self.now)
        super().jump(seconds)
        self.setbacks += seconds < 0 and self.now < self._furthest - _WAITED_FOR

    def copies_of(self, service):
        return [copy for copy in self.copies if copy.service == service]

    def start(self, service):
        """One more copy, beside any that there are."""
        copy, context = Copy(service), copy_context()
        context.run(CALLER.set, copy)
        copy.runtime, copy.crash = context.run(self._builders[service]), partial(self.crash, copy)
        self.add_task(copy, copy.runtime.run(), context)
        self.copies.append(copy)

    def crash(self, copy):
        if not copy.dead:
            copy.dead = True
            self.resume(copy)
            self.copies.remove(copy)
            self._strays.append(self._tasks.pop(copy))
            self._strays[-1].cancel()

    def resume(self, copy):
        copy.paused = False
        self._loop._ready.extend(copy.postponed)
        copy.postponed.clear()

    def spawn(self, coroutine):
        self._strays.append(self._loop.create_task(coroutine))
        return self._strays[-1]
