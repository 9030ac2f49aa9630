"""The harness, able to crash, pause and duplicate services, over a faulty network."""

from contextvars import copy_context
from functools import cache, partial
from unittest.mock import patch

from tests.faults.network import (
    CALLER,
    USER,
    FaultyBus,
    FaultyLog,
    Instance,
    Network,
    PausableQueue,
)
from tidelog.services.replay.virtual.harness import Harness
from tidelog.shared.model.log.commit import unseal
from tidelog.shared.runtime import replica
from tidelog.shared.runtime.liveness import send_heartbeats

START = 1_800_000_050
"""Ten seconds before a full minute, when schedules run."""

_WAITED_FOR = 30


class FaultyHarness(Harness):
    def __init__(self, rng, **options):
        super().__init__(START, **options)
        self.network = network = Network(rng)
        self.instances = []
        """The instances that have not crashed."""
        # All services share this backend, so patch it in place. The observer keeps the real log.
        vars(self.backend).update(
            log=FaultyLog(self.backend.log, network),
            bus=FaultyBus(self.backend.bus, network),
            clock=network.clock(self.backend.clock),
        )
        self._loop._ready = PausableQueue(self._loop._ready)
        self._loose_tasks = []
        self.clock_rewinds = 0
        """How often all clocks have gone back too far to be waited for."""
        self._furthest = self.now

    def __exit__(self, *details):
        for instance in list(self.instances):
            self.crash(instance)
        for number, task in enumerate(self._loose_tasks + self.network.in_flight):
            self._tasks[f"leftover {number}"] = task
        super().__exit__(*details)

    @property
    def services(self):
        return list(self._builders)

    @property
    def elapsed(self):
        return self._loop.time()

    def listening(self, listener):
        """If the listener raises, pause all services: ones in a livelock would stop the clock."""

        def listen(*news):
            try:
                listener(*news)
            except Exception:
                for instance in self.instances:
                    instance.paused = True
                raise

        return self._replica.listening(listen)

    def decoding_once(self):
        """Services share decoded commits. The observer has its own, so a mutation is caught."""
        shared = cache(unseal)

        def decode(position, data):
            return (unseal if CALLER.get() is USER else shared)(position, data)

        return patch.object(replica, "unseal", decode)

    def jump(self, seconds):
        self._furthest = max(self._furthest, self.now)
        super().jump(seconds)
        self.clock_rewinds += seconds < 0 and self.now < self._furthest - _WAITED_FOR

    def instances_of(self, service):
        return [instance for instance in self.instances if instance.service == service]

    def add(self, service, build):
        self._builders[service] = build
        self.start(service)

    def start(self, service):
        """One more instance, beside any that there are."""
        instance, context = Instance(service), copy_context()
        context.run(CALLER.set, instance)
        instance.runtime, instance.crash = (
            context.run(self._builders[service]),
            partial(self.crash, instance),
        )
        self.add_task(instance, instance.runtime.run(), context)
        beating = send_heartbeats(partial(setattr, instance, "heard", True))
        self.add_task((instance, "heartbeats"), beating, context)
        self.instances.append(instance)

    def crash(self, instance):
        if not instance.dead:
            instance.dead = True
            self.resume(instance)
            self.instances.remove(instance)
            for key in (instance, (instance, "heartbeats")):
                self._loose_tasks.append(self._tasks.pop(key))
                self._loose_tasks[-1].cancel()

    def resume(self, instance):
        if instance.hung_at is not None and not instance.dead:
            return
        instance.paused = False
        self._loop._ready.extend(instance.postponed)
        instance.postponed.clear()

    def spawn(self, coroutine):
        self._loose_tasks.append(self._loop.create_task(coroutine))
        return self._loose_tasks[-1]
