"""Asking a container how it is. A check returns what is wrong, or "" if nothing is."""

import asyncio
import math
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

import aiohttp

from tidelog.services.agent import ports
from tidelog.services.agent.driver import Driver, StartError
from tidelog.services.agent.launch import Launch
from tidelog.services.agent.lifecycle import Streak
from tidelog.services.agent.store import Run
from tidelog.shared.model.base import Seconds
from tidelog.shared.model.compute.pod_template import Hook, HttpGet, Probe

LISTEN_PATIENCE_SECONDS = 5
_OUTPUT_BYTES = 200


@dataclass(frozen=True)
class Prober:
    driver: Driver
    run: Run
    launch: Callable[[], Awaitable[Launch]]

    async def verdicts(self, probe: Probe, age: Seconds) -> AsyncGenerator[str, None]:
        """The result each time that a run of equal results reaches its threshold."""
        clock, streak = asyncio.get_running_loop().time, Streak()
        await asyncio.sleep(probe.initial_delay_seconds - max(0, age))
        if age < LISTEN_PATIENCE_SECONDS and (target := probe.http_get or probe.tcp_socket):
            # A first try that comes a moment too soon would cost a whole period.
            await self.until_listening(target.port, probe.period_seconds)
        while True:
            due = clock() + probe.period_seconds
            problem = await self.check(probe)
            streak = streak.then(passed=not problem)
            if streak.decides(probe):
                yield problem
            await asyncio.sleep(due - clock())

    async def until_listening(self, port: int | str, at_most: Seconds = math.inf) -> None:
        pause = 0.01
        with suppress(TimeoutError):
            async with asyncio.timeout(min(at_most, LISTEN_PATIENCE_SECONDS)):
                while await self._connect(port):
                    await asyncio.sleep(pause)
                    pause = min(pause * 1.3, 0.2)

    async def check(self, probe: Probe) -> str:
        try:
            async with asyncio.timeout(probe.timeout_seconds):
                if probe.exec:
                    launch, own = await self.launch(), self.driver.variables(self.run)
                    return await self._execute(launch.expand_openly(probe.exec.command, own))
                if probe.http_get:
                    return await self._get(probe.http_get)
                assert probe.tcp_socket
                return await self._connect(probe.tcp_socket.port)
        except TimeoutError:
            return f"no answer within {probe.timeout_seconds}s"

    async def call(self, hook: Hook) -> str:
        if hook.exec:
            return await self._execute(hook.exec.command)
        if hook.http_get:
            return await self._get(hook.http_get)
        await asyncio.sleep(hook.sleep.seconds if hook.sleep else 0)
        return ""

    async def _connect(self, port: int | str) -> str:
        number = ports.container_port(self.run, port)
        if number and await self.driver.accepts(self.run, number):
            return ""
        return f"nothing listens on port {port}"

    async def _get(self, get: HttpGet) -> str:
        if (number := ports.container_port(self.run, get.port)) is None:
            return f"the pod has no port named {get.port}"
        record = self.run.home.record
        address = ports.join(record.address, record.ports[str(number)])
        path = "/" + get.path.removeprefix("/")
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as client,
                client.get(
                    f"{get.scheme.lower()}://{address}{path}",
                    headers=[(header.name, header.value) for header in get.http_headers],
                    allow_redirects=False,
                    ssl=False,
                ) as response,
            ):
                return "" if 200 <= response.status < 400 else f"GET {path} gave {response.status}"
        # The client's own words may quote what the pod sent, and that may be anything.
        except aiohttp.ClientConnectionError:
            return f"GET {path} got no answer on port {get.port}"
        except (aiohttp.ClientError, ValueError):
            return f"GET {path} got no valid HTTP answer on port {get.port}"

    async def _execute(self, command: tuple[str, ...]) -> str:
        launch, output = await self.launch(), b""
        try:
            async with self.driver.execute(self.run, launch, command) as session:
                while piece := await session.read():
                    output = (output + piece[1])[:_OUTPUT_BYTES]
                code = await session.exit_code()
        except StartError as error:
            return launch.redact(str(error))
        if code == 0:
            return ""
        # A command that can read a Secret can print it in any form, so its output is left out.
        text = "" if launch.discreet else " ".join(output.decode(errors="replace").split())
        text = "".join(filter(str.isprintable, text))
        return f"{command[0]} exited with status {code}" + (f": {text}" if text else "")
