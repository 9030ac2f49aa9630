"""Running one container: starts, restarts, probes and graceful termination."""

import asyncio
import re
import shutil
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress

import structlog
from msgspec.structs import replace

from tidelog.services.agent import restart_policy
from tidelog.services.agent.driver import Driver, Started, StartError
from tidelog.services.agent.launch import UNKNOWN, LaunchSpec, StartBlocked
from tidelog.services.agent.probes import Prober
from tidelog.services.agent.restart_policy import ContainerState
from tidelog.services.agent.store import Attempt, PodDirectory
from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.compute.pod import Exit, Waiting
from tidelog.shared.model.compute.pod_template import Container
from tidelog.shared.model.compute.probes import Hook, Probe
from tidelog.shared.runtime.tasks import run_together

_BLOCKED_RETRY_SECONDS = 2
_HOOK_EXTENSION_SECONDS = 2

logger = structlog.get_logger()


class ContainerRunner:
    """State that must survive an agent restart is saved before it is acted on.

    Everything else is read back from the driver.
    """

    def __init__(
        self,
        pod_dir: PodDirectory,
        container: Container,
        driver: Driver,
        plan: Callable[[Attempt], Awaitable[LaunchSpec]],
        changed: Callable[[], None],
    ) -> None:
        self.container = container
        self.ready = False
        self.unready = ""
        self.started = asyncio.Event()
        """Set while it runs and is past its startup probe."""
        self.deleted = False
        """Its pod is on its way out, so a failed probe no longer restarts it."""
        self._pod_dir = pod_dir
        self._driver = driver
        self._plan = plan
        self._changed = changed
        self._launch: LaunchSpec | None = None
        self._inconclusive = ""

    @property
    def state(self) -> ContainerState:
        return self._pod_dir.record.states[self.container.name]

    @property
    def attempt(self) -> Attempt:
        return self._pod_dir.latest_attempt(self.container)

    @property
    def done(self) -> bool:
        return restart_policy.is_done(self._pod_dir.spec, self.container, self.state)

    @property
    def completed(self) -> bool:
        """Whether it has done its work, and is left exited. It then counts as ready."""
        return self._is_left_exited and restart_policy.succeeded(self.state)

    @property
    def _is_left_exited(self) -> bool:
        is_main = self.container in self._pod_dir.spec.containers
        return is_main and restart_policy.is_left_exited(self._pod_dir.annotations, self.state)

    async def launch(self) -> LaunchSpec:
        """What the current attempt was started with. For an adopted container, it is recomputed."""
        if self._launch is None:
            with suppress(StartBlocked):
                self._launch = await self._plan(self.attempt)
        return self._launch or UNKNOWN

    async def run_until_done(self, pause: Callable[[Seconds], Awaitable[None]]) -> None:
        """Run the container, and restart it for as long as its restart policy allows."""
        await self.launch()  # Cache its Secrets now: NATS may be down when it restarts.
        while not self.done:
            if self._is_left_exited:
                ending = f"{self.container.name} {self.state.status.last_exit}"
                self._set_ready("" if self.completed else ending)
                await asyncio.Future()
            elif self.state.exited:
                await self._back_off()
            elif await self.is_alive():
                await self._record_exit(await self._watch())
            elif not self.state.exited:
                try:
                    self._record_start(await self._start(pause))
                except StartError as error:
                    await self._record_exit(Exit("StartError", time.time(), message=str(error)))

    async def stop(self, deadline: Instant) -> None:
        if await self.is_alive():
            await self._record_exit(restart_policy.after_stop(await self._terminate(deadline)))

    async def halt(self, deadline: Instant) -> None:
        """Stop it for a shutdown of Tidelog. The next agent restarts it with no back-off."""
        if await self.is_alive():
            self._save(replace(self.state, halted=True))
            await self._record_exit(await self._terminate(deadline))
        self._save(replace(self.state, crashes=0))

    async def is_alive(self) -> bool:
        """Whether it is running. Also records any start or exit that happened unobserved."""
        if self.state.exited:
            return False
        started = await self._driver.find(self.attempt)
        if started and not self.state.status.running:
            self._record_start(started)
        if self.state.status.running and not (started and started.alive):
            self.ready = False
            await self._record_exit(await self._driver.wait(self.attempt))
        return self.state.status.running

    async def _back_off(self) -> None:
        if delay := restart_policy.restart_delay(self.state, time.time()):
            self._set_waiting(restart_policy.crash_loop(self.state))
            await asyncio.sleep(delay)
        before_last = Attempt(self._pod_dir, self.container, self.state.attempt - 1)
        shutil.rmtree(before_last.path, ignore_errors=True)
        self._save(restart_policy.next_attempt(self.state))

    async def _start(self, pause: Callable[[Seconds], Awaitable[None]]) -> Started:
        failed_pulls = 0
        while True:
            try:
                await self._driver.prepare(self._pod_dir)
                self._launch = await self._plan(self.attempt)
                return await self._driver.start(self.attempt, self._launch)
            except StartBlocked as blocked:
                waiting, delay = blocked.waiting, float(_BLOCKED_RETRY_SECONDS)
            if waiting.reason == "ErrImagePull":
                failed_pulls += 1
                delay = restart_policy.back_off(failed_pulls + 1)
                if failed_pulls > 1:
                    waiting = replace(waiting, reason="ImagePullBackOff")
            self._set_waiting(waiting)
            await pause(delay)

    async def _watch(self) -> Exit:
        ending = asyncio.ensure_future(self._driver.wait(self.attempt))
        probing = asyncio.ensure_future(self._probe())
        try:
            await asyncio.wait((ending, probing), return_when=asyncio.FIRST_COMPLETED)
        finally:
            ending.cancel()
            probing.cancel()
            await asyncio.gather(ending, probing, return_exceptions=True)
        if not ending.cancelled():
            return ending.result()
        probe, failure = probing.result()
        self._set_ready(failure)
        grace = probe.termination_grace_period_seconds
        result = await self._terminate(
            time.time() + (grace or self._pod_dir.spec.termination_grace_period_seconds)
        )
        return replace(result, reason="Error", message=failure)

    async def _probe(self) -> tuple[Probe, str]:
        """Returns only when the container has to be restarted, with the probe and the reason."""
        prober = Prober(self._driver, self.attempt, self.launch, self._note_inconclusive)
        startup, liveness = self.container.startup_probe, self.container.liveness_probe
        if startup and not self.ready and not self.state.startup_passed:
            async with aclosing(prober.results(startup, self._age)) as results:
                if (problem := await anext(results)) and not self.deleted:
                    return startup, f"its startup probe failed: {problem}"
            if problem:
                return await asyncio.Future()
            self._save(replace(self.state, startup_passed=True))
        self.started.set()
        try:
            await run_together(self._readiness(prober), self._liveness(prober))
        except _LivenessFailed as failed:
            assert liveness
            return liveness, f"its liveness probe failed: {failed}"
        return await asyncio.Future()

    async def _readiness(self, prober: Prober) -> None:
        probe = self.container.readiness_probe
        if probe:
            async for problem in prober.results(probe, self._age):
                self._set_ready(f"its readiness probe failed: {problem}" if problem else "")
        elif not self.ready:
            # With no probe, wait for its first port to open, so that a ready pod can serve. The
            # wait is limited, because a container may declare a port and never open it.
            if port := next((p for p in self.container.ports if p.protocol == "TCP"), None):
                await prober.until_listening(port.container_port)
            self._set_ready("")

    async def _liveness(self, prober: Prober) -> None:
        if probe := self.container.liveness_probe:
            async for problem in prober.results(probe, self._age):
                if problem and not self.deleted:
                    raise _LivenessFailed(problem)

    async def _terminate(self, deadline: Instant) -> Exit:
        """Run the preStop hook, send SIGTERM, and send SIGKILL at the deadline."""
        attempt = self.attempt
        hook = self.container.lifecycle.pre_stop if self.container.lifecycle else None
        if not self.state.signalled and deadline > time.time():
            if hook and not await self._run_pre_stop(hook, deadline):
                deadline += _HOOK_EXTENSION_SECONDS
            await self._driver.terminate(attempt)
            self._save(replace(self.state, signalled=True))
        with suppress(TimeoutError):
            async with asyncio.timeout(deadline - time.time()):
                return await self._driver.wait(attempt)
        await self._driver.kill(attempt)
        result = await self._driver.wait(attempt)
        return replace(result, message=result.message or "its grace period was over")

    async def _run_pre_stop(self, hook: Hook, deadline: Instant) -> bool:
        """Run the preStop hook. Returns whether it finished before the deadline."""
        try:
            async with asyncio.timeout(deadline - time.time()):
                if problem := await Prober(self._driver, self.attempt, self.launch).call(hook):
                    logger.warning(
                        "preStop failed", pod=self._pod_dir.record.ref.name, error=problem
                    )
        except TimeoutError:
            return False
        return True

    @property
    def _age(self) -> Seconds:
        return time.time() - (self.state.status.started or 0)

    def _record_start(self, started: Started) -> None:
        self._save(
            restart_policy.record_start(self.state, started.time, started.pid, started.container_id)
        )

    async def _record_exit(self, result: Exit) -> None:
        if self.state.halted:
            result = restart_policy.after_halt(self._pod_dir.spec, result)
        self.ready = False  # Before saving, which fails if the disk is full.
        self.started.clear()
        self._save(restart_policy.record_exit(self.state, result))
        # After a first crash it restarts at once, so the pod is not reported unhealthy.
        if self.done or restart_policy.back_off(self.state.crashes):
            self.unready = f"{self.container.name} {result}"
        await self._driver.discard(self.attempt)

    def _set_ready(self, problem: str) -> None:
        self.ready, self.unready = not problem, problem
        self._changed()

    def _note_inconclusive(self, probe: Probe, reason: str) -> None:
        if reason != self._inconclusive:
            logger.warning("probe has no result", pod=self._pod_dir.record.ref.name, error=reason)
        self._inconclusive = reason
        if probe is not self.container.liveness_probe and not self.ready and not self.unready:
            self._set_ready(f"its probe has no result: {reason}")

    def _set_waiting(self, waiting: Waiting) -> None:
        """Record why it waits, unless only a number (a port, a request id) has changed."""
        known = self.state.status.waiting
        if known is None or re.sub(r"\d+", "", str(known)) != re.sub(r"\d+", "", str(waiting)):
            self._save(replace(self.state, status=replace(self.state.status, waiting=waiting)))

    def _save(self, state: ContainerState) -> None:
        self._pod_dir.save(states={**self._pod_dir.record.states, self.container.name: state})
        self._changed()


class _LivenessFailed(Exception):
    pass
