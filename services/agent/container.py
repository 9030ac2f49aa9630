"""Keeping one container running, and ending it well."""

import asyncio
import re
import shutil
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress

import structlog
from msgspec.structs import replace

from tidelog.services.agent import lifecycle
from tidelog.services.agent.driver import Driver, Started, StartError
from tidelog.services.agent.launch import UNKNOWN, Blocked, Launch
from tidelog.services.agent.lifecycle import Life
from tidelog.services.agent.probes import Prober
from tidelog.services.agent.store import Home, Run
from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.compute.pod import Exit, Waiting
from tidelog.shared.model.compute.pod_template import Container, Hook
from tidelog.shared.runtime.tasks import run_together

_BLOCKED_RETRY_SECONDS = 2
_OVERRUN_SECONDS = 2

logger = structlog.get_logger()


class ContainerKeeper:
    """All that must outlast the agent is saved before it is acted on. The rest is found again."""

    def __init__(
        self,
        home: Home,
        container: Container,
        driver: Driver,
        plan: Callable[[Run], Awaitable[Launch]],
        changed: Callable[[], None],
    ) -> None:
        self.container = container
        self.ready = False
        self.unready = ""
        self._home = home
        self._driver = driver
        self._plan = plan
        self._changed = changed
        self._launch: Launch | None = None

    @property
    def life(self) -> Life:
        return self._home.record.lives[self.container.name]

    @property
    def run(self) -> Run:
        return self._home.latest_run(self.container)

    @property
    def done(self) -> bool:
        return lifecycle.is_done(self._home.spec, self.container, self.life)

    async def launch(self) -> Launch:
        """What its run was started with. For one that was adopted, what it would be now."""
        if self._launch is None:
            with suppress(Blocked):
                self._launch = await self._plan(self.run)
        return self._launch or UNKNOWN

    async def keep(self, pause: Callable[[Seconds], Awaitable[None]]) -> None:
        """Run it, and again, until its restart policy says no more."""
        await self.launch()  # Its Secrets are fetched now, as NATS may be away at its restart.
        while not self.done:
            if self.life.over:
                await self._back_off()
            elif await self._is_alive():
                await self._end(await self._watch())
            elif not self.life.over:
                try:
                    self._begin(await self._start(pause))
                except StartError as error:
                    await self._end(Exit("StartError", time.time(), message=str(error)))

    async def stop(self, deadline: Instant) -> None:
        if await self._is_alive():
            await self._end(lifecycle.as_asked(await self._shut_down(deadline)))

    async def halt(self, deadline: Instant) -> None:
        """Stop it in such a way that the next agent starts it at once."""
        if await self._is_alive():
            self._save(replace(self.life, halted=True))
            await self._end(await self._shut_down(deadline))
        self._save(replace(self.life, crashes=0))

    async def _is_alive(self) -> bool:
        """Bring the record up to date with whatever became of its run while nobody watched."""
        if self.life.over:
            return False
        started = await self._driver.find(self.run)
        if started and not self.life.status.running:
            self._begin(started)
        if self.life.status.running and not (started and started.alive):
            await self._end(await self._driver.wait(self.run))
        return self.life.status.running

    async def _back_off(self) -> None:
        if delay := lifecycle.restart_delay(self.life, time.time()):
            self._wait_because(lifecycle.crash_loop(self.life))
            await asyncio.sleep(delay)
        before_last = Run(self._home, self.container, self.life.run - 1)
        shutil.rmtree(before_last.path, ignore_errors=True)
        self._save(lifecycle.next_run(self.life))

    async def _start(self, pause: Callable[[Seconds], Awaitable[None]]) -> Started:
        failed_pulls = 0
        while True:
            try:
                await self._driver.prepare(self._home)
                self._launch = await self._plan(self.run)
                return await self._driver.start(self.run, self._launch)
            except Blocked as blocked:
                waiting, delay = blocked.waiting, float(_BLOCKED_RETRY_SECONDS)
            if waiting.reason == "ErrImagePull":
                failed_pulls += 1
                delay = lifecycle.back_off(failed_pulls + 1)
                if failed_pulls > 1:
                    waiting = replace(waiting, reason="ImagePullBackOff")
            self._wait_because(waiting)
            await pause(delay)

    async def _watch(self) -> Exit:
        ending = asyncio.ensure_future(self._driver.wait(self.run))
        probing = asyncio.ensure_future(self._probe())
        try:
            await asyncio.wait((ending, probing), return_when=asyncio.FIRST_COMPLETED)
        finally:
            ending.cancel()
            probing.cancel()
            await asyncio.gather(ending, probing, return_exceptions=True)
        if not ending.cancelled():
            return ending.result()
        self._set_ready(failure := probing.result())
        how = await self._shut_down(time.time() + self._home.spec.termination_grace_period_seconds)
        return replace(how, reason="Error", message=failure)

    async def _probe(self) -> str:
        """Returns only when the container has to be restarted, with the reason."""
        container, prober = self.container, Prober(self._driver, self.run, self.launch)
        if container.startup_probe and not self.ready:
            async with aclosing(prober.verdicts(container.startup_probe, self._age)) as verdicts:
                if problem := await anext(verdicts):
                    return f"its startup probe failed: {problem}"
        try:
            await run_together(self._readiness(prober), self._liveness(prober))
        except _Dead as dead:
            return f"its liveness probe failed: {dead}"
        return await asyncio.Future()

    async def _readiness(self, prober: Prober) -> None:
        probe = self.container.readiness_probe
        if probe:
            async for problem in prober.verdicts(probe, self._age):
                self._set_ready(problem and f"its readiness probe failed: {problem}")
        elif not self.ready:
            # Users expect a ready pod to answer. But a port may be declared and never opened.
            if port := next((p for p in self.container.ports if p.protocol == "TCP"), None):
                await prober.until_listening(port.container_port)
            self._set_ready("")

    async def _liveness(self, prober: Prober) -> None:
        if probe := self.container.liveness_probe:
            async for problem in prober.verdicts(probe, self._age):
                if problem:
                    raise _Dead(problem)

    async def _shut_down(self, deadline: Instant) -> Exit:
        """preStop, TERM, and KILL at the deadline."""
        run, hook = self.run, self.container.lifecycle and self.container.lifecycle.pre_stop
        if not self.life.signalled and deadline > time.time():
            if hook and not await self._call(hook, deadline):
                deadline += _OVERRUN_SECONDS
            await self._driver.terminate(run)
            self._save(replace(self.life, signalled=True))
        with suppress(TimeoutError):
            async with asyncio.timeout(deadline - time.time()):
                return await self._driver.wait(run)
        await self._driver.kill(run)
        how = await self._driver.wait(run)
        return replace(how, message=how.message or "its grace period was over")

    async def _call(self, hook: Hook, deadline: Instant) -> bool:
        """Whether it finished in time."""
        try:
            async with asyncio.timeout(deadline - time.time()):
                if problem := await Prober(self._driver, self.run, self.launch).call(hook):
                    logger.warning("preStop failed", pod=self._home.record.ref.name, error=problem)
        except TimeoutError:
            return False
        return True

    @property
    def _age(self) -> Seconds:
        return time.time() - (self.life.status.started or 0)

    def _begin(self, started: Started) -> None:
        self._save(lifecycle.began(self.life, started.time, started.pid, started.container_id))

    async def _end(self, how: Exit) -> None:
        how = lifecycle.as_halted(self._home.spec, how) if self.life.halted else how
        self.ready = False  # First, since a full disk may refuse the record.
        self._save(lifecycle.ended(self.life, how))
        # One crash is mended at once, and is no reason to call the pod unhealthy.
        if self.done or lifecycle.back_off(self.life.crashes):
            self.unready = f"{self.container.name} {how}"
        await self._driver.discard(self.run)

    def _set_ready(self, problem: str) -> None:
        self.ready, self.unready = not problem, problem
        self._changed()

    def _wait_because(self, waiting: Waiting) -> None:
        """An error that differs only in a port or a request's number is no news."""
        known = self.life.status.waiting
        if known is None or re.sub(r"\d+", "", str(known)) != re.sub(r"\d+", "", str(waiting)):
            self._save(replace(self.life, status=replace(self.life.status, waiting=waiting)))

    def _save(self, life: Life) -> None:
        self._home.save(lives={**self._home.record.lives, self.container.name: life})
        self._changed()


class _Dead(Exception):
    pass
