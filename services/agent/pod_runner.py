"""One pod's life on this host: init containers, the others, and the end."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog
from msgspec.structs import replace

from tidelog.services.agent import lifecycle, ports
from tidelog.services.agent.config_sources import Sources
from tidelog.services.agent.container import ContainerKeeper
from tidelog.services.agent.driver import Driver
from tidelog.services.agent.launch import Blocked, Launch, plan
from tidelog.services.agent.store import Home, Run
from tidelog.shared.model.base import Seconds
from tidelog.shared.model.compute.pod import ContainerStatus, Pod, Waiting
from tidelog.shared.model.log.host_reports import Sighting
from tidelog.shared.runtime.tasks import run_together

_FAULT_RETRY_SECONDS = 2

logger = structlog.get_logger()


class PodKeeper:
    """Cancelling it leaves the pod as it is, for the next keeper to adopt."""

    def __init__(
        self, home: Home, driver: Driver, sources: Sources | None, changed: Callable[[], None]
    ) -> None:
        self.home = home
        self.driver = driver
        self.pod: Pod | None = None
        self.fault = ""
        self.drain_waited: Seconds | None = None
        self.containers = {
            container.name: ContainerKeeper(home, container, driver, self._plan, self._note_change)
            for container in home.containers
        }
        self._sources = sources
        self._changed = changed
        self._grace: Seconds | None = None
        """Set once the pod is to end."""
        self._new_orders = asyncio.Event()

    def follow(self, pod: Pod) -> None:
        """Take note of what the world says now."""
        if self.pod is None:
            for name, keeper in self.containers.items():
                known = pod.status.containers.get(name, ContainerStatus())
                same_run = known.running and known.started == keeper.life.status.started
                keeper.ready = pod.ready and same_run and keeper.life.status.running
        self.pod = pod
        if pod.stop and not pod.draining:
            self._end_within(pod.stop.grace)

    def abandon(self) -> None:
        """The world no longer has this pod here."""
        if self._grace is None:
            self._end_within(self.home.spec.termination_grace_period_seconds)

    def sighting(self) -> Sighting:
        record, spec = self.home.record, self.home.spec
        main = [self.containers[container.name] for container in spec.containers]
        statuses = {name: life.status for name, life in record.lives.items()}
        for name, keeper in self.containers.items():
            if self.fault and not statuses[name].running and not keeper.done:
                statuses[name] = replace(statuses[name], waiting=Waiting("HostError", self.fault))
        return Sighting(
            phase=lifecycle.phase(spec, record.lives),
            address=ports.pod_address(self.home),
            ports=ports.published(self.home),
            containers=statuses,
            ready=all(keeper.ready for keeper in main),
            unready=next((keeper.unready for keeper in main if keeper.unready), ""),
            drain_waited=self.drain_waited,
            stopped=record.gone_since is not None,
        )

    async def run(self) -> None:
        """Returns once nothing of the pod is left."""
        while self.home.record.gone_since is None:
            self._new_orders.clear()
            with suppress(_NewOrders):
                task = self._keep if self._grace is None else self._stop
                await run_together(self._persist(task), self._until_new_orders())
        self._changed()

    async def halt(self) -> None:
        """End its containers, and leave the pod to come back."""
        deadline = time.time() + self.home.spec.termination_grace_period_seconds
        await run_together(*(keeper.halt(deadline) for keeper in self.containers.values()))
        await self.driver.release(self.home)

    async def _keep(self) -> None:
        assert self._sources
        spec, pause = self.home.spec, self._sources.until_changed
        if self.pod and self.pod.finished:
            return await self.driver.release(self.home)
        for container in spec.init_containers:
            await self.containers[container.name].keep(pause)
            if not lifecycle.succeeded(self.containers[container.name].life):
                break
        else:
            await run_together(*(self.containers[c.name].keep(pause) for c in spec.containers))
        return await self.driver.release(self.home)

    async def _stop(self) -> None:
        assert self._grace is not None
        since = self.home.record.stopping_since or time.time()
        self.home.save(stopping_since=since)
        deadline = min(since, time.time()) + self._grace
        await run_together(*(keeper.stop(deadline) for keeper in self.containers.values()))
        await self.driver.remove(self.home)
        self.home.save(gone_since=time.time())
        self.fault = ""
        self._new_orders.set()

    async def _persist(self, task: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await task()
            except Exception as error:  # One pod's trouble must not stop the others.
                fault = getattr(error, "strerror", None) or str(error) or type(error).__name__
                if fault != self.fault:
                    logger.exception("cannot look after a pod", pod=self.home.record.ref.name)
                    self._note_change()
                    self.fault = fault
                await asyncio.sleep(_FAULT_RETRY_SECONDS)
            else:
                self.fault = ""
                return

    async def _until_new_orders(self) -> None:
        await self._new_orders.wait()
        raise _NewOrders

    def _end_within(self, grace: Seconds) -> None:
        if self._grace is None or grace < self._grace:
            self._grace = grace
            self._new_orders.set()

    def _note_change(self) -> None:
        self.fault = ""
        # A pod's end is reported once, whole, and not as a string of mishaps.
        if self._grace is None:
            self._changed()

    async def _plan(self, run: Run) -> Launch:
        if self.pod is None or self._sources is None:
            raise Blocked("the pod is no longer known")
        contents, address = await self._sources.of(self.pod), self.home.record.address
        return plan(self.pod, run.container, contents, address, self.driver.variables(run))


class _NewOrders(Exception):
    pass
