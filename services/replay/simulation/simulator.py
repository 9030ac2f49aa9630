"""The harness, set up for weeks of virtual time: nothing wakes unless it has something to do."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from typing import Any

from tidelog.services.alarms import service as alarms
from tidelog.services.group_manager.rules import RULES as GROUP_RULES
from tidelog.services.metrics.readings.alarms import Readings
from tidelog.services.metrics.storage.history import History
from tidelog.services.policy.service import PolicyService
from tidelog.services.registry import service as registry
from tidelog.services.replay.simulation.demand import Name
from tidelog.services.replay.simulation.feed import Arrival, Feed
from tidelog.services.replay.simulation.idle_skipping import IdleSkipper
from tidelog.services.replay.simulation.ledger import Ledger
from tidelog.services.replay.simulation.one_world import DirectWriter, OneWorld
from tidelog.services.replay.simulation.recorded_latency import Tempo
from tidelog.services.replay.virtual.fake_host import Fate, ModelHost
from tidelog.services.replay.virtual.fake_router import ModelRouter
from tidelog.services.replay.virtual.harness import accept_webhook
from tidelog.services.replay.virtual.system import VirtualSystem
from tidelog.services.rollout_controller.rules import RULES as ROLLOUT_RULES
from tidelog.shared import config
from tidelog.shared.backend import subjects
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.compute.host import HostSpec
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log.answers import Remark
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import NO_RULES
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import run_together

Progress = Callable[[float], None]
"""Told the share that is done."""

_CONTROLLERS = {config.ROLLOUT_CONTROLLER: ROLLOUT_RULES, config.GROUP_MANAGER: GROUP_RULES}
_PROGRESS_STEPS = 500
_AN_INSTANT = 1e-5


class CannotSimulate(Exception):
    def __init__(self, *errors: str | Remark) -> None:
        """A remark's document is one of those that the user gave."""
        self.errors = [Remark(error) if isinstance(error, str) else error for error in errors]
        super().__init__(*(error.message for error in self.errors))


class Simulator(VirtualSystem):
    """At first it only measures. The services decide once they are told to `take_over`."""

    def __init__(
        self,
        world: World,
        start: Instant,
        arrivals: Iterator[Arrival],
        skips_until: Instant,
        tempo: Tempo,
    ) -> None:
        super().__init__(start)
        self.world = world
        self.fate: Callable[[Pod], Fate] = lambda _: Fate()
        self.ledger = Ledger(world, start)
        self.hindrances: dict[str, str] = {}
        """For each workload, the first thing that kept it from its size."""
        history = History(self.store, self.backend.clock)
        self._feed = Feed(arrivals, world, history, self.backend.clock)
        self._one_world = OneWorld(world, self._feed.advance)
        self._policies = PolicyService(self.backend, drops_idle_readings=True)
        self._tempo = tempo
        self._runtimes: dict[str, Runtime] = {}
        self._share_world(self._policies)
        self.add_task(config.METRICS, self._measure(skips_until))

    async def relive(self, entries: Iterable[Entry]) -> None:
        """Go through what really happened, so that the autoscalers remember what they did then."""
        for entry in entries:
            await self.until(entry.commit.now)
            self._one_world.take(entry)

    async def take_over(self, hosts: Mapping[str, HostSpec]) -> None:
        self.ledger = Ledger(self.world, round(self.now, 3))
        self.hindrances.clear()
        self._start_service(registry.build(self.backend))
        self._start_service(alarms.build(self.backend, accept_webhook))
        self._start_service(self._policies)
        # Only the controllers' rules run. No host is ever lost, so heartbeats need no checking.
        for name, rules in _CONTROLLERS.items():
            self._start_service(Runtime(name, self._tempo.slow(rules), self.backend))
        for name, spec in hosts.items():
            self.join(name, spec)
        await asyncio.sleep(_AN_INSTANT)

    def join(self, name: str, spec: HostSpec) -> None:
        """Add a host, with the pods that the world already shows on it."""
        if subjects.agent(name) not in self._runtimes:
            host = ModelHost(name, spec, self.backend)
            host.beats = False
            host.fate = lambda pod: self.fate(pod)  # noqa: PLW0108 - it can be replaced later
            for pod in self.world.pods_on(name):
                if pod.status.was_ready or not pod.active:
                    host.adopt(pod)
            self._start_service(host.build())

    def route(self, name: str) -> None:
        if subjects.router(name) not in self._runtimes:
            router = ModelRouter(name, self.backend)
            router.looks_every = None
            self._start_service(router.build())

    def play(self, script: Coroutine[Any, Any, None], end: Instant, progress: Progress) -> None:
        """Run to the end, with whatever the script does on the way."""
        start = self.now
        self.add_task("script", script)
        for step in range(1, _PROGRESS_STEPS + 1):
            self.run(self.until(start + (end - start) * step / _PROGRESS_STEPS))
            progress(step / _PROGRESS_STEPS)
        self.kill("script")  # Or it could start a service while the others are being ended.
        self._feed.advance()
        for name, runtime in self._runtimes.items():
            for resource, fault in runtime.health().faults.items():
                raise CannotSimulate(f"the {name} service's rules failed on {resource}: {fault}.")

    async def until(self, time: Instant) -> None:
        await asyncio.sleep(time - self.now)

    def _start_service(self, runtime: Runtime) -> None:
        self._share_world(runtime)
        self._runtimes[runtime.name] = runtime
        self.add_task(runtime.name, runtime.run())

    def _share_world(self, runtime: Runtime) -> None:
        runtime.share(self._one_world, DirectWriter(runtime.name, self._one_world))

    async def _measure(self, skips_until: Instant) -> None:
        feed, runtime = self._feed, Runtime(config.METRICS, NO_RULES, self.backend)
        self._share_world(runtime)
        with self._one_world.listening(self._notice):
            await feed.catch_up()
            await run_together(
                feed.watches.run(),
                Readings(runtime, feed.watches, feed.live).run(),
                IdleSkipper(runtime, feed, self._policies, skips_until).run(),
            )

    def _notice(self, entry: Entry, changed: list[Resource]) -> None:
        self._feed.notice(changed)
        for resource in changed:
            if trouble := getattr(resource, "unplaced", "") or getattr(resource, "blocked", ""):
                self._note_hindrance(resource, trouble)
        self.ledger.record(entry, changed)

    def _note_hindrance(self, resource: Resource, trouble: str) -> None:
        name = Name.behind(self.world, resource) if isinstance(resource, Pod) else None
        held = str(name.target if name else resource.ref)
        self.hindrances.setdefault(held, f"{held} could not have all its pods: {trouble}.")
