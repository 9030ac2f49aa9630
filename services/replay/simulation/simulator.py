"""Runs the real services over weeks of virtual time. Nothing wakes unless it has work to do."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from typing import Any

from tidelog.services.alarms import service as alarms
from tidelog.services.group_manager.rules import RULES as GROUP_RULES
from tidelog.services.metrics.readings.alarms import AlarmReadings
from tidelog.services.metrics.storage.history import History
from tidelog.services.policy.rules import RULES as POLICY_RULES
from tidelog.services.policy.service import PolicyService
from tidelog.services.registry.rules import RULES as REGISTRY_RULES
from tidelog.services.replay.simulation.demand import WorkloadName
from tidelog.services.replay.simulation.feed import Arrival, Feed
from tidelog.services.replay.simulation.idle_skipping import IdleSkipper
from tidelog.services.replay.simulation.recorded_latency import RecordedLatency
from tidelog.services.replay.simulation.run_recorder import RunRecorder
from tidelog.services.replay.simulation.shared_world import DirectWriter, SharedWorld
from tidelog.services.replay.simulation.without_jobs import without_jobs
from tidelog.services.replay.virtual.fake_host import FakeHost, PodBehavior
from tidelog.services.replay.virtual.fake_router import FakeRouter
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
"""Called with the fraction that is done."""

_CONTROLLERS = {
    config.ROLLOUT_CONTROLLER: ROLLOUT_RULES,
    config.GROUP_MANAGER: without_jobs(GROUP_RULES),
}
_PROGRESS_STEPS = 500
_SETTLE_SECONDS = 1e-5


class CannotSimulate(Exception):
    def __init__(self, *errors: str | Remark) -> None:
        """A Remark's document index refers to the documents that the user gave."""
        self.errors = [Remark(error) if isinstance(error, str) else error for error in errors]
        super().__init__(*(error.message for error in self.errors))


class Simulator(VirtualSystem):
    """At first only metrics are read. Decisions begin with `start_services`."""

    def __init__(
        self,
        world: World,
        start: Instant,
        arrivals: Iterator[Arrival],
        skips_until: Instant,
        latency: RecordedLatency,
    ) -> None:
        super().__init__(start)
        self.world = world
        self.pod_behavior: Callable[[Pod], PodBehavior] = lambda _: PodBehavior()
        self.recorder = RunRecorder(world, start)
        self.obstacles: dict[str, str] = {}
        """For each workload, the first thing that kept it from reaching its desired size."""
        history = History(self.store, self.backend.clock)
        self._feed = Feed(arrivals, world, history, self.backend.clock)
        self._shared_world = SharedWorld(world, self._feed.advance)
        self._policies = PolicyService(
            self.backend, without_jobs(POLICY_RULES), drops_idle_readings=True
        )
        self._latency = latency
        self._runtimes: dict[str, Runtime] = {}
        self._share_world(self._policies)
        self.add_task(config.METRICS, self._measure(skips_until))

    async def replay_lead_in(self, entries: Iterable[Entry]) -> None:
        """Replay recorded commits, to fill the autoscalers' averages and stabilization windows."""
        for entry in entries:
            await self.until(entry.commit.now)
            self._shared_world.apply(entry)

    async def start_services(self, hosts: Mapping[str, HostSpec]) -> None:
        self.recorder = RunRecorder(self.world, round(self.now, 3))
        self.obstacles.clear()
        self._start_service(Runtime(config.REGISTRY, REGISTRY_RULES, self.backend))
        self._start_service(alarms.build(self.backend, accept_webhook, problems=False))
        self._start_service(self._policies)
        # Only the controllers' rules run. No host is ever lost, so heartbeats need no checking.
        for name, rules in _CONTROLLERS.items():
            self._start_service(Runtime(name, self._latency.delay(rules), self.backend))
        for name, spec in hosts.items():
            self.add_host(name, spec)
        await asyncio.sleep(_SETTLE_SECONDS)

    def add_host(self, name: str, spec: HostSpec) -> None:
        """Add a host, with the pods that the world already shows on it."""
        if subjects.agent(name) not in self._runtimes:
            host = FakeHost(name, spec, self.backend)
            host.sends_heartbeats = False
            host.pod_behavior = lambda pod: self.pod_behavior(pod)  # noqa: PLW0108 - it can be replaced later
            for pod in self.world.pods_on(name):
                if pod.status.was_ready or not pod.active:
                    host.adopt(pod)
            self._start_service(host.build())

    def add_router(self, name: str) -> None:
        if subjects.router(name) not in self._runtimes:
            router = FakeRouter(name, self.backend)
            router.looks_every = None
            self._start_service(router.build())

    def play(self, script: Coroutine[Any, Any, None], end: Instant, progress: Progress) -> None:
        """Run to the end, with whatever the script does on the way."""
        start = self.now
        self.add_task("script", script)
        for step in range(1, _PROGRESS_STEPS + 1):
            self.run(self.until(start + (end - start) * step / _PROGRESS_STEPS))
            progress(step / _PROGRESS_STEPS)
        self.kill("script")  # Otherwise it could start a service during shutdown.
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
        runtime.share(self._shared_world.replica, DirectWriter(runtime.name, self._shared_world))

    async def _measure(self, skips_until: Instant) -> None:
        feed, runtime = self._feed, Runtime(config.METRICS, NO_RULES, self.backend)
        self._share_world(runtime)
        with self._shared_world.replica.listening(self._on_commit):
            await feed.catch_up()
            await run_together(
                feed.watches.run(),
                feed.forecasts.run(),
                AlarmReadings(runtime, feed.watches, feed.live).run(),
                IdleSkipper(runtime, feed, self._policies, skips_until).run(),
            )

    def _on_commit(self, entry: Entry, changed: list[Resource]) -> None:
        self._feed.notice(changed)
        for resource in changed:
            if trouble := getattr(resource, "unplaced", "") or getattr(resource, "blocked", ""):
                self._note_obstacle(resource, trouble)
        self.recorder.record(entry, changed)

    def _note_obstacle(self, resource: Resource, trouble: str) -> None:
        name = WorkloadName.behind(self.world, resource) if isinstance(resource, Pod) else None
        workload = str(name.target if name else resource.ref)
        self.obstacles.setdefault(workload, f"{workload} could not have all its pods: {trouble}.")
