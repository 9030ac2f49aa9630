"""Make the host match the world, and tell the world what is there."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice

import structlog

from tidelog.services.agent import meter
from tidelog.services.agent.config_sources import Sources
from tidelog.services.agent.driver import Driver, Usage
from tidelog.services.agent.pod_runner import PodKeeper
from tidelog.services.agent.store import Home, Run, Store
from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.model.base import Resource, Seconds, Uid
from tidelog.shared.model.compute.host import Host, HostSpec
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.resources import ConfigMap, Secret
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.host_reports import HostReport, PodReport
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import run_together

_PODS_PER_COMMIT = 200
_GATHER_SECONDS = 0.005
_RETRY_SECONDS = 1.0

logger = structlog.get_logger()


class Agent:
    """Keepers never wait for a commit, so pods are looked after while NATS is away."""

    def __init__(
        self,
        runtime: Runtime,
        host: str,
        store: Store,
        drivers: Mapping[str, Driver],
        declare: Callable[[], HostSpec],
    ) -> None:
        self.keepers: dict[Uid, PodKeeper] = {}
        self._runtime = runtime
        self._world = runtime.world
        self._host = host
        self._store = store
        self._drivers = drivers
        self._declare = declare
        self._sources = Sources(runtime.world, runtime.backend.vault)
        self._tasks: dict[Uid, asyncio.Task[None]] = {}
        self._drains: dict[Uid, asyncio.TimerHandle] = {}
        self._unreported: dict[Uid, PodKeeper] = {}
        self._news = asyncio.Event()

    def host_changed(self) -> None:
        self._news.set()

    async def run(self) -> None:
        try:
            with self._runtime.replica.listening(self._notice):
                for pod in self._world.pods_on(self._host):
                    self._compare(pod)
                for home in self._store.present:
                    if home.record.ref.uid not in self.keepers:
                        self._adopt(home).abandon()
                await run_together(self._report(), self._beat(), self._measure())
        finally:
            tasks = list(self._tasks.values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _notice(self, _: Entry, changed: list[Resource]) -> None:
        for resource in changed:
            if isinstance(resource, Pod) and resource.host == self._host:
                self._compare(resource)
            elif isinstance(resource, ConfigMap | Secret):
                self._sources.notice(resource)
            elif isinstance(resource, Host) and resource.name == self._host:
                self.host_changed()

    def _compare(self, last_known: Pod) -> None:
        pod, keeper = self._world.get(Pod, last_known.uid), self.keepers.get(last_known.uid)
        if pod is None or pod.host != self._host:
            if keeper:
                keeper.follow(last_known)
                keeper.abandon()
        elif keeper or not pod.status.stopped:
            (keeper or self._adopt(self._store.home_for(pod))).follow(pod)
            self._time_drain(pod)

    def _time_drain(self, pod: Pod) -> None:
        """The wait counts from when this agent saw it, so an outage does not use it up."""
        if pod.draining and pod.uid not in self._drains:
            patience, later = (
                self._world.settings.drain_timeout,
                asyncio.get_running_loop().call_later,
            )
            self._drains[pod.uid] = later(patience, self._give_up_drain, pod.uid, patience)

    def _give_up_drain(self, uid: Uid, waited: Seconds) -> None:
        self.keepers[uid].drain_waited = waited
        self._mark(uid)

    def _adopt(self, home: Home) -> PodKeeper:
        uid, driver = home.record.ref.uid, self._drivers[home.spec.driver]
        keeper = PodKeeper(home, driver, self._sources, partial(self._mark, uid))
        self.keepers[uid] = keeper
        self._tasks[uid] = asyncio.create_task(self._keep(uid))
        if home.record.address:
            self._mark(uid)  # The last agent may have seen more than it lived to report.
        return keeper

    async def _keep(self, uid: Uid) -> None:
        await self.keepers[uid].run()
        del self.keepers[uid], self._tasks[uid]
        if timer := self._drains.pop(uid, None):
            timer.cancel()

    def _mark(self, uid: Uid) -> None:
        self._unreported[uid] = self.keepers[uid]
        self._news.set()

    async def _report(self) -> None:
        """Whatever happens during one commit goes into the next, together."""
        while True:
            self._news.clear()
            await self._runtime.submit(HostReport(self._host, self._declare()))
            self._runtime.problem = ""
            while batch := dict(islice(self._unreported.items(), _PODS_PER_COMMIT)):
                for uid in batch:
                    del self._unreported[uid]
                report = PodReport({uid: keeper.sighting() for uid, keeper in batch.items()})
                if (await self._runtime.submit(report)).errors:
                    self._unreported = batch | self._unreported
                    await asyncio.sleep(_RETRY_SECONDS)
            await self._news.wait()
            await asyncio.sleep(_GATHER_SECONDS)

    async def _beat(self) -> None:
        while True:
            await self._publish(subjects.HEARTBEAT, self._host.encode())
            await asyncio.sleep(subjects.HEARTBEAT_SECONDS)

    async def _measure(self) -> None:
        while True:
            # In the middle of each second, so that each one-second period gets just one sample.
            await asyncio.sleep(1.5 - time.time() % 1)
            usage: dict[Run, Usage] = {}
            for driver in self._drivers.values():
                try:
                    usage |= await driver.measure()
                except OSError as error:
                    logger.warning("cannot measure pods", error=str(error))
            samples = meter.samples(self._world, usage, self._runtime.now())
            with suppress(OSError):
                free = self._store.free_bytes
                samples.append(meter.disk_sample(self._host, free, self._runtime.now()))
            size = min(1000, self._world.settings.max_samples_per_message)
            for first in range(0, len(samples), size):
                batch = codec.encode(samples[first : first + size])
                await self._publish(f"{subjects.SAMPLES}.agent", batch)
            self._store.expire(time.time())
            faults = {k.home.record.ref.name: k.fault for k in self.keepers.values() if k.fault}
            self._runtime.details |= {"pods": len(self.keepers), "troubled": faults}

    async def _publish(self, subject: str, data: bytes) -> None:
        with suppress(Unavailable):
            await self._runtime.backend.bus.publish(subject, data)
