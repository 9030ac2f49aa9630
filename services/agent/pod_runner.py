"""Running one pod on this host: init containers, main containers, and termination."""

import asyncio
import dataclasses
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress

import structlog
from msgspec.structs import replace

from tidelog.services.agent import ports, restart_policy
from tidelog.services.agent.admission import Admission
from tidelog.services.agent.config_sources import ConfigSources
from tidelog.services.agent.container_runner import ContainerRunner
from tidelog.services.agent.downward_api import Addresses
from tidelog.services.agent.driver import Driver
from tidelog.services.agent.launch import LaunchSpec, StartBlocked, plan
from tidelog.services.agent.store import Attempt, PodDirectory
from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.compute.pod import CREATING, ContainerStatus, Pod, Waiting
from tidelog.shared.model.log.host_reports import ObservedPod
from tidelog.shared.runtime.tasks import run_together

_ERROR_RETRY_SECONDS = 2
_LEAST_SIDECAR_GRACE_SECONDS = 2

logger = structlog.get_logger()


class PodRunner:
    """Cancelling a runner leaves its pod running, for the next agent to adopt."""

    def __init__(
        self,
        pod_dir: PodDirectory,
        driver: Driver,
        sources: ConfigSources | None,
        changed: Callable[[], None],
        admission: Admission | None = None,
    ) -> None:
        self.pod_dir = pod_dir
        self.driver = driver
        self.pod: Pod | None = None
        self.host_error = ""
        self.drain_waited: Seconds | None = None
        self.containers = {
            container.name: ContainerRunner(
                pod_dir, container, driver, self._plan, self._note_change
            )
            for container in pod_dir.containers
        }
        self._sources = sources
        self._changed = changed
        self._admission = admission
        self._held: Waiting | None = None
        """What its first container shows until it starts, if the pod had to wait to be admitted."""
        self._grace: Seconds | None = None
        """The grace period. None until the pod is told to terminate."""
        self._interrupt = asyncio.Event()

    def update(self, pod: Pod) -> None:
        """Update the runner with the pod's latest state in the log."""
        if self.pod is None:
            for name, runner in self.containers.items():
                known = pod.status.containers.get(name, ContainerStatus())
                same_run = known.running and known.started == runner.state.status.started
                runner.ready = pod.ready and same_run and runner.state.status.running
        self.pod = pod
        for runner in self.containers.values():
            runner.deleted = pod.stop is not None
        if pod.stop and not pod.draining:
            self._terminate_within(pod.stop.grace)

    def terminate(self) -> None:
        """Terminate a pod that was deleted, or is no longer assigned to this host."""
        if self._grace is None:
            self._terminate_within(self.pod_dir.spec.termination_grace_period_seconds)

    def status(self) -> ObservedPod:
        record, spec = self.pod_dir.record, self.pod_dir.spec
        main = [self.containers[container.name] for container in spec.long_running]
        statuses = {name: state.status for name, state in record.states.items()}
        for name, runner in self.containers.items():
            if self.host_error and not statuses[name].running and not runner.done:
                statuses[name] = replace(
                    statuses[name], waiting=Waiting("HostError", self.host_error)
                )
        first = self.pod_dir.containers[0].name
        if self._held and statuses[first] == ContainerStatus():
            statuses[first] = replace(statuses[first], waiting=self._held)
        return ObservedPod(
            phase=restart_policy.phase(spec, record.states),
            address=ports.pod_address(self.pod_dir),
            ports=ports.published(self.pod_dir),
            containers=statuses,
            ready=all(runner.ready or runner.completed for runner in main),
            unready=next((runner.unready for runner in main if runner.unready), ""),
            drain_waited=self.drain_waited,
            stopped=record.gone_since is not None,
            own_ip=record.own_ip,
        )

    async def run(self) -> None:
        """Run the pod. Returns once it has been terminated and removed."""
        while self.pod_dir.record.gone_since is None:
            self._interrupt.clear()
            with suppress(_Interrupted):
                task = self._run_containers if self._grace is None else self._stop
                await run_together(self._retry(task), self._raise_on_interrupt())
        self._changed()

    async def halt(self) -> None:
        """Stop the containers for a shutdown of Tidelog. The next agent restarts them."""
        deadline = time.time() + self.pod_dir.spec.termination_grace_period_seconds
        await self._stop_in_order(ContainerRunner.halt, deadline)
        await self.driver.release(self.pod_dir)

    async def _run_containers(self) -> None:
        spec = self.pod_dir.spec
        if not (self.pod and self.pod.finished):
            await self._until_admitted()
            # Notice every exit first, so that none stays hidden behind a container that waits.
            for runner in self.containers.values():
                if runner.state.status.running:
                    await runner.is_alive()
            if not restart_policy.outcome(spec, self.pod_dir.record.states):
                turns = {sidecar.name: asyncio.Event() for sidecar in spec.sidecars}
                sidecars = (self._run_sidecar(name, turn) for name, turn in turns.items())
                with suppress(_Finished):
                    await run_together(self._run_in_order(turns), *sidecars)
            if spec.sidecars:
                deadline = time.time() + spec.termination_grace_period_seconds
                await self._stop_in_order(ContainerRunner.stop, deadline)
        await self.driver.release(self.pod_dir)

    async def _until_admitted(self) -> None:
        while self._admission and self.pod:
            waiting = self._admission.admit(self.pod, self.pod_dir)
            if waiting != self._held:
                self._held = waiting or CREATING
                self._changed()
            if waiting is None:
                return
            await self._admission.until_changed()

    async def _run_in_order(self, turns: dict[str, asyncio.Event]) -> None:
        """An init container must succeed, and a sidecar must start, before the next one runs."""
        spec = self.pod_dir.spec
        main = [self.containers[container.name] for container in spec.containers]
        initialized = any(runner.state.status.running for runner in main)
        for container in spec.init_containers:
            runner = self.containers[container.name]
            if container.is_sidecar:
                turns[container.name].set()
                if not initialized:
                    await runner.started.wait()
                continue
            await self._run(runner)
            if not restart_policy.succeeded(runner.state):
                raise _Finished
        await run_together(*map(self._run, main))
        raise _Finished

    async def _run_sidecar(self, name: str, turn: asyncio.Event) -> None:
        if not self.containers[name].state.status.running:
            await turn.wait()
        await self._run(self.containers[name])

    async def _run(self, runner: ContainerRunner) -> None:
        assert self._sources
        await runner.run_until_done(self._sources.until_changed)

    async def _stop_in_order(
        self,
        stop: Callable[[ContainerRunner, Instant], Coroutine[None, None, None]],
        deadline: Instant,
    ) -> None:
        """Sidecars stop last, in the reverse of the order in which they started."""
        others = (runner for runner in self.containers.values() if not runner.container.is_sidecar)
        await run_together(*(stop(runner, deadline) for runner in others))
        if self._grace != 0:
            deadline = max(deadline, time.time() + _LEAST_SIDECAR_GRACE_SECONDS)
        for sidecar in reversed(self.pod_dir.spec.sidecars):
            await stop(self.containers[sidecar.name], deadline)

    async def _stop(self) -> None:
        assert self._grace is not None
        since = self.pod_dir.record.stopping_since or time.time()
        self.pod_dir.save(stopping_since=since)
        deadline = min(since, time.time()) + self._grace
        await self._stop_in_order(ContainerRunner.stop, deadline)
        await self.driver.remove(self.pod_dir)
        self.pod_dir.save(gone_since=time.time())
        self.host_error = ""
        self._interrupt.set()

    async def _retry(self, task: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await task()
            except Exception as error:  # One pod's failure must not stop the others.
                host_error = getattr(error, "strerror", None) or str(error) or type(error).__name__
                if host_error != self.host_error:
                    logger.exception("cannot manage a pod", pod=self.pod_dir.record.ref.name)
                    self._note_change()
                    self.host_error = host_error
                await asyncio.sleep(_ERROR_RETRY_SECONDS)
            else:
                self.host_error = ""
                return

    async def _raise_on_interrupt(self) -> None:
        await self._interrupt.wait()
        raise _Interrupted

    def _terminate_within(self, grace: Seconds) -> None:
        if self._grace is None or grace < self._grace:
            self._grace = grace
            self._interrupt.set()

    def _note_change(self) -> None:
        self.host_error = ""
        # While a pod terminates, its containers' exits are not reported one by one. A single report
        # follows when it has stopped.
        if self._grace is None:
            self._changed()

    async def _plan(self, attempt: Attempt) -> LaunchSpec:
        if self.pod is None or self._sources is None:
            raise StartBlocked("the pod is no longer known")
        contents = await self._sources.of(self.pod)
        addresses = Addresses(self.pod_dir.record.address, await self.driver.pod_ip(self.pod_dir))
        if addresses.pod not in {addresses.host, self.pod_dir.record.own_ip}:
            self.pod_dir.save(own_ip=addresses.pod)
        variables, host = self.driver.variables(attempt), self._sources.host_of(self.pod)
        services = await self._sources.service_variables.of(self.pod)
        launch = plan(
            self.pod, attempt.container, contents, addresses, variables, host, service_env=services
        )
        claims = self._admission.claim_locations(self.pod) if self._admission else {}
        return dataclasses.replace(launch, claims=claims)


class _Interrupted(Exception):
    pass


class _Finished(Exception):
    pass
