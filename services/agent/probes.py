"""Startup, readiness and liveness probes, and hooks. A check returns its error, or "" if none."""

import asyncio
import math
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from tidelog.services.agent import http_probe, ports
from tidelog.services.agent.driver import Driver, StartError
from tidelog.services.agent.http_probe import Inconclusive
from tidelog.services.agent.launch import LaunchSpec
from tidelog.services.agent.store import Attempt
from tidelog.shared.model.base import Seconds, Value
from tidelog.shared.model.compute.probes import Grpc, Hook, HttpGet, Probe, TcpSocket

LISTEN_WAIT_SECONDS = 5
_OUTPUT_BYTES = 200
_RECHECK_SECONDS = 0.2
_TRIES_IF_INCONCLUSIVE = 3
_DOCKER_CANNOT_START = b"OCI runtime exec failed"
"""Docker reports a command that cannot start as that command's output, with status 126 or 127."""


class ProbeStreak(Value):
    """A probe's consecutive successes, or consecutive failures."""

    passed: bool = False
    length: int = 0

    def then(self, *, passed: bool) -> "ProbeStreak":
        return ProbeStreak(passed, self.length + 1 if passed == self.passed else 1)

    def reached_threshold(self, probe: Probe) -> bool:
        """True once for each streak, as it reaches its threshold."""
        return self.length == (probe.success_threshold if self.passed else probe.failure_threshold)


@dataclass(frozen=True)
class Prober:
    driver: Driver
    attempt: Attempt
    launch: Callable[[], Awaitable[LaunchSpec]]
    inconclusive: Callable[[Probe, str], None] = lambda *_: None
    """Is told why a probe's result was discarded."""

    async def results(self, probe: Probe, age: Seconds) -> AsyncGenerator[str, None]:
        """Probe periodically.

        Yields the result when the success or failure threshold is reached.
        """
        clock, streak = asyncio.get_running_loop().time, ProbeStreak()
        await asyncio.sleep(probe.initial_delay_seconds - max(0, age))
        if age < LISTEN_WAIT_SECONDS and (target := probe.endpoint) and not target.host:
            # Wait for the port: a first probe that comes just too early would cost a whole period.
            await self.until_listening(target.port, probe.period_seconds)
        # A pod that writes data has no replica to serve meanwhile, so see its first success early.
        is_awaited = self.attempt.pod_dir.spec.writes_data and age < LISTEN_WAIT_SECONDS
        is_liveness = probe is self.attempt.container.liveness_probe
        check = self._check_until_passing if is_awaited and not is_liveness else self.check
        while True:
            due = clock() + probe.period_seconds
            problem, check = await check(probe), self.check
            if problem is not None:
                streak = streak.then(passed=not problem)
                if streak.reached_threshold(probe):
                    yield problem
            await asyncio.sleep(due - clock())

    async def until_listening(self, port: int | str, at_most: Seconds = math.inf) -> None:
        pause = 0.01
        with suppress(TimeoutError):
            async with asyncio.timeout(min(at_most, LISTEN_WAIT_SECONDS)):
                while await self._connect(port):
                    await asyncio.sleep(pause)
                    pause = min(pause * 1.3, 0.2)

    async def check(self, probe: Probe) -> str | None:
        """None if there is no result to count."""
        for _ in range(_TRIES_IF_INCONCLUSIVE):
            try:
                return await self._check_once(probe)
            except Inconclusive as error:
                reason = str(error)
        self.inconclusive(probe, reason)
        return None

    async def _check_until_passing(self, probe: Probe) -> str | None:
        """Repeat a failing check for up to one period. Only the last result counts."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + probe.period_seconds
        while (problem := await self.check(probe)) and clock() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_RECHECK_SECONDS)
        return problem

    async def _check_once(self, probe: Probe) -> str:
        try:
            if probe.http_get:
                return await self._get(probe.http_get, "probe", probe.timeout_seconds)
            if probe.grpc:
                return await self._check_health(probe.grpc, probe.timeout_seconds)
            if probe.exec:
                launch, own = await self.launch(), self.driver.variables(self.attempt)
                command = launch.expand_without_secrets(probe.exec.command, own)
                async with asyncio.timeout(probe.timeout_seconds):
                    return await self._execute(launch, command)
            assert probe.tcp_socket
            async with asyncio.timeout(probe.timeout_seconds):
                if probe.tcp_socket.host:
                    return await self._connect_to_host(probe.tcp_socket)
                return await self._connect(probe.tcp_socket.port)
        except TimeoutError:
            return f"no answer within {probe.timeout_seconds}s"

    async def call(self, hook: Hook) -> str:
        try:
            if hook.exec:
                return await self._execute(await self.launch(), hook.exec.command)
            if hook.http_get:
                return await self._get(hook.http_get, "lifecycle", None)
        except Inconclusive as error:
            return str(error)
        await asyncio.sleep(hook.sleep.seconds if hook.sleep else 0)
        return ""

    async def _connect(self, port: int | str) -> str:
        number = ports.container_port(self.attempt, port)
        if number and await self.driver.accepts(self.attempt, number):
            return ""
        return f"nothing listens on port {port}"

    async def _connect_to_host(self, action: TcpSocket) -> str:
        number = ports.container_port(self.attempt, action.port)
        try:
            _, writer = await asyncio.open_connection(action.host, number)
        except OSError:
            return f"cannot connect to {http_probe.place(action)}"
        writer.close()
        return ""

    async def _check_health(self, action: Grpc, seconds: Seconds) -> str:
        # Few pods need gRPC, so the agent loads it on first use, before the timeout counts.
        from tidelog.services.agent import grpc_probe  # noqa: PLC0415

        pod_dir = self.attempt.pod_dir
        port = ports.published(pod_dir)[action.port]
        async with asyncio.timeout(seconds):
            return await grpc_probe.check(action, pod_dir.record.address, port)

    async def _get(self, get: HttpGet, purpose: str, seconds: Seconds | None) -> str:
        if (number := ports.container_port(self.attempt, get.port)) is None:
            return f"the pod has no port named {get.port}"
        if get.host:
            return await http_probe.get(
                get, get.host, number, None, purpose=purpose, timeout=seconds
            )
        record, published = self.attempt.pod_dir.record, ports.published(self.attempt.pod_dir)
        return await http_probe.get(
            get, record.address, published[number], published, purpose=purpose, timeout=seconds
        )

    async def _execute(self, launch: LaunchSpec, command: tuple[str, ...]) -> str:
        output = b""
        try:
            async with self.driver.execute(self.attempt, launch, command) as session:
                while piece := await session.read():
                    output = (output + piece[1])[:_OUTPUT_BYTES]
                code = await session.exit_code()
        except StartError as error:
            raise Inconclusive(launch.redact(str(error))) from None
        if code in {126, 127} and output.startswith(_DOCKER_CANNOT_START):
            raise Inconclusive(f"{command[0]}: it is missing from the image, or cannot be run")
        if code == 0:
            return ""
        # A command that can read a Secret can print it in any form, so its output is left out.
        text = "" if launch.has_secrets else " ".join(output.decode(errors="replace").split())
        text = "".join(filter(str.isprintable, text))
        return f"{command[0]} exited with status {code}" + (f": {text}" if text else "")
