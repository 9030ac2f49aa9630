"""Built-in metrics that come from cluster state: ready pods, restarts and ready hosts."""

import asyncio
from collections import Counter
from math import floor

from tidelog.services.metrics.readings.watches import Watches
from tidelog.services.metrics.waiting import wait
from tidelog.shared.messages.samples import OWN_NAMESPACE, Sample, with_namespace
from tidelog.shared.model.base import Labels, Resource, Uid
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.runtime.own_samples import publish_samples
from tidelog.shared.runtime.runtime import Runtime

_NAMES = ("ready_pods", "restarts", "hosts_ready")
_UNWATCHED_SECONDS = 10


class BuiltinMetrics:
    """Publishes every second while one of these metrics is watched.

    Otherwise it publishes every 10 seconds, only for history, and a simulation turns that off.
    """

    def __init__(self, runtime: Runtime, watches: Watches, *, when_unwatched: bool) -> None:
        self._runtime = runtime
        self._world = runtime.world
        self._watches = watches
        self._when_unwatched = when_unwatched
        self._restarts_seen: dict[Uid, int] = {}
        self._new_restarts: Counter[Uid] = Counter()
        """By workload, since the last count."""
        self._wake_up = asyncio.Event()
        watches.on_change.append(self._wake_up.set)

    async def run(self) -> None:
        clock = self._runtime.backend.clock
        self._restarts_seen = {pod.uid: pod.restarts for pod in self._world.all(Pod)}
        with self._runtime.replica.listening(self._on_commit):
            while True:
                every = self._interval()
                # In the middle of a second, so that each one-second period gets just one sample.
                due = (floor((clock() - 0.5) / every) + 1) * every + 0.5 if every else None
                await wait(self._wake_up, due, clock)
                if due and clock() >= due:
                    await publish_samples(self._runtime, "sources", self._count())

    def _interval(self) -> int | None:
        if any(self._watches.is_watched(OWN_NAMESPACE, name) for name in _NAMES):
            return 1
        return _UNWATCHED_SECONDS if self._when_unwatched else None

    def _on_commit(self, _: Entry, changed: list[Resource]) -> None:
        for uid in {resource.uid for resource in changed if isinstance(resource, Pod)}:
            seen = self._restarts_seen.pop(uid, 0)
            if pod := self._world.get(Pod, uid):
                self._restarts_seen[uid] = pod.restarts
                owner = pod.owner and self._world.get(Workload, pod.owner.uid)
                if owner and pod.restarts > seen and self._interval():
                    self._new_restarts[self._world.top_level(owner).uid] += pod.restarts - seen

    def _count(self) -> list[Sample]:
        world, now = self._world, self._runtime.now()
        figures: list[tuple[str, int, Labels]] = []
        hosts = world.all(Host)
        if hosts or self._watches.is_watched(OWN_NAMESPACE, "hosts_ready"):
            figures.append(("hosts_ready", sum(not host.lost for host in hosts), {}))
        for workload in world.all(Workload):
            if workload.owner is None:
                own = with_namespace({"workload": str(workload.ref)}, workload.namespace)
                ready = sum(pod.ready and pod.active for pod in world.pods_of(workload))
                figures.append(("ready_pods", ready, own))
                figures.append(("restarts", self._new_restarts[workload.uid], own))
        self._new_restarts.clear()
        return [Sample(name, n, OWN_NAMESPACE, own, "Count", now) for name, n, own in figures]
