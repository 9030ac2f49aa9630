"""Each run is a container of its own, which the engine keeps whatever becomes of the agent."""

import asyncio
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from weakref import WeakValueDictionary

import aiohttp
from aiodocker import DockerError
from aiodocker.containers import DockerContainer

from tidelog.services.agent.docker import images, volumes
from tidelog.services.agent.docker.config import container_config
from tidelog.services.agent.docker.engine import AWAY, Engine, Json, unless
from tidelog.services.agent.docker.names import Names
from tidelog.services.agent.docker.sandbox import Sandboxes
from tidelog.services.agent.docker.session import open_session
from tidelog.services.agent.driver import (
    Session,
    Started,
    StartError,
    TerminalSize,
    Usage,
    uninterrupted,
)
from tidelog.services.agent.launch import Blocked, Launch
from tidelog.services.agent.process.wrapper import append_log
from tidelog.services.agent.store import Home, Run, Store, write_whole
from tidelog.shared.model.base import Instant
from tidelog.shared.model.compute.pod import Exit

_RETRY_SECONDS = 1
_TROUBLE = (DockerError, aiohttp.ClientError)
_EXEC_PROBLEMS = ("executable file not found", "no such file or directory", "permission denied")


class DockerDriver:
    def __init__(self, engine: Engine, store: Store, address: str) -> None:
        self._engine = engine
        self._store = store
        self._sandboxes = Sandboxes(engine, store, address)
        self._usage: dict[Run, Usage] = {}
        self._collecting: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    async def prepare(self, home: Home) -> None:
        with _as_blocked():
            await uninterrupted(self._sandboxes.ensure(home))

    def variables(self, run: Run) -> dict[str, str]:
        return {}

    async def start(self, run: Run, launch: Launch) -> Started:
        with _as_blocked(launch):
            if started := await self.find(run):
                return started
            image = await images.obtain(self._engine, run.container, launch)
            return await uninterrupted(self._create_and_start(run, launch, image))

    async def _create_and_start(self, run: Run, launch: Launch, image: Json) -> Started:
        names = self._names(run.home)
        config = container_config(run.home.spec, run.container, launch, image, names.sandbox)
        config["Labels"] = names.labels
        config["HostConfig"] |= await volumes.mount_all(self._engine, run, names, launch)
        run.path.mkdir(parents=True, exist_ok=True)
        # If the name is taken, an earlier agent got this far.
        with unless(409):
            await self._engine.client.containers.create(config, name=names.container(run))
        if started := await self.find(run):
            return started
        try:
            await self._container(run).start()
        except DockerError as error:
            if error.status == AWAY:
                raise
            raise StartError(_explain(run, launch, error.message)) from None
        started = await self.find(run)
        if started is None:
            raise StartError("its container was removed as it started")
        return started

    async def find(self, run: Run) -> Started | None:
        found = await self._inspect(run) if run.path.exists() else None
        if found is None or found["State"]["Status"] == "created":
            return None
        state = found["State"]
        return Started(_instant(state["StartedAt"]), None, found["Id"], state["Running"])

    async def wait(self, run: Run) -> Exit:
        while True:
            # An engine that restarts may keep its containers running.
            with suppress(*_TROUBLE):
                if how := await self._wait_once(run):
                    await self.collect_log(run)
                    return how
            await asyncio.sleep(_RETRY_SECONDS)

    async def _wait_once(self, run: Run) -> Exit | None:
        if found := await self._inspect(run):
            sandbox = found["HostConfig"]["NetworkMode"].removeprefix("container:")
            await self._until_either_ends(run, sandbox)
            found = await self._inspect(run)
        if found is None:
            return Exit("Lost", time.time(), message="its container was removed")
        if not found["State"]["Running"]:
            return _exit(found["State"])
        holder = await self._engine.inspect(sandbox)
        if holder and holder["State"]["Running"]:
            return None
        await self.kill(run)
        await self._container(run).wait()
        return Exit("Lost", time.time(), message="the container that held its address ended")

    async def _until_either_ends(self, run: Run, sandbox: str) -> None:
        both = (self._container(run), self._engine.client.containers.container(sandbox))
        endings = [asyncio.ensure_future(container.wait()) for container in both]
        tasks = (*endings, asyncio.ensure_future(self._follow_usage(run)))
        try:
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._usage.pop(run, None)

    async def _follow_usage(self, run: Run) -> None:
        """The engine reads all containers' figures once a second, and sends each its own."""
        async for stats in self._container(run).stats(stream=True):
            if usage := _usage(stats):
                self._usage[run] = usage

    async def terminate(self, run: Run) -> None:
        if found := await self._inspect(run):
            await self._signal(run, found["Config"].get("StopSignal") or "SIGTERM")

    async def kill(self, run: Run) -> None:
        await self._signal(run, "SIGKILL")

    async def _signal(self, run: Run, name: str) -> None:
        with unless(404, 409):
            await self._container(run).kill(signal=name)

    async def discard(self, run: Run) -> None:
        await self._engine.delete(self._container(run).id)

    async def release(self, home: Home) -> None:
        await self._clear(home, with_data=False)

    async def remove(self, home: Home) -> None:
        await self._clear(home, with_data=True)

    async def _clear(self, home: Home, *, with_data: bool) -> None:
        if not home.record.address and not (home.path / "runs").exists():
            return  # It never got as far as the engine, which may be the very reason.
        names = self._names(home)
        found = await self._engine.client.containers.list(all=1, filters=json.dumps(names.filters))
        for container in found:
            await self._engine.delete(container.id)
        await volumes.delete(self._engine, home, names, with_data=with_data)
        self._sandboxes.forget(home)

    async def accepts(self, run: Run, port: int) -> bool:
        return await self._sandboxes.accepts(run.home, port)

    def execute(
        self,
        run: Run,
        launch: Launch,
        command: Sequence[str],
        *,
        stdin: bool = False,
        tty: TerminalSize | None = None,
    ) -> AbstractAsyncContextManager[Session]:
        return open_session(self._container(run), command, stdin=stdin, tty=tty)

    async def collect_log(self, run: Run) -> None:
        """Copy the lines since the last that was copied, so that they outlast the container."""
        mark = run.path / "collected"
        async with self._collecting.setdefault(run.path, asyncio.Lock()):
            with suppress(*_TROUBLE, OSError):
                last = mark.read_text() if mark.exists() else ""
                since = int(_instant(last)) if last else 0
                lines = await self._container(run).log(
                    stdout=True, stderr=True, timestamps=True, since=since
                )
                # The engine writes times at a fixed width, so they sort as text.
                new = [parts for line in lines if (parts := line.partition(" "))[0] > last]
                if new:
                    append_log(str(run.path), "".join(text for _, _, text in new).encode())
                    write_whole(mark, max(stamp for stamp, _, _ in new).encode())

    async def measure(self) -> dict[Run, Usage]:
        return dict(self._usage)

    async def _inspect(self, run: Run) -> Json | None:
        return await self._engine.inspect(self._container(run).id)

    def _container(self, run: Run) -> DockerContainer:
        return self._engine.client.containers.container(self._names(run.home).container(run))

    def _names(self, home: Home) -> Names:
        return Names(self._store.identity, home.record.ref)


@contextmanager
def _as_blocked(launch: Launch | None = None) -> Iterator[None]:
    try:
        yield
    except _TROUBLE as error:
        if not isinstance(error, DockerError) or error.status == AWAY:
            raise Blocked("the Docker engine is not answering", "DockerUnavailable") from None
        message = launch.redact(error.message) if launch else error.message
        raise Blocked(message, "CreateContainerError") from None


def _explain(run: Run, launch: Launch, message: str) -> str:
    """The engine quotes the command as it was expanded, and escaped, so that is never passed on."""
    if "exec: " not in message:
        return launch.redact(message)
    problem = next((text for text in _EXEC_PROBLEMS if text in message), "it cannot be run")
    name = (
        run.container.command[0] if run.container.command else "the image's entrypoint or command"
    )
    return f"{name}: {problem}"


def _instant(text: str) -> Instant:
    return datetime.fromisoformat(text).timestamp()


def _exit(state: Json) -> Exit:
    code, when = state["ExitCode"], _instant(state["FinishedAt"])
    if code == 0:
        return Exit("Completed", when, code)
    return Exit("OOMKilled" if state["OOMKilled"] else "Error", when, code)


def _usage(stats: Json) -> Usage | None:
    before, memory = stats["precpu_stats"]["cpu_usage"]["total_usage"], stats["memory_stats"]
    if not before or "usage" not in memory:
        return None
    spent = (stats["cpu_stats"]["cpu_usage"]["total_usage"] - before) / 1e9
    seconds = max(0.001, _instant(stats["read"]) - _instant(stats["preread"]))
    # As in Kubernetes, cached files that the kernel would simply drop do not count.
    details = memory.get("stats", {})
    cached = details.get("total_inactive_file", details.get("inactive_file", 0))
    return Usage(max(0, spent) / seconds, max(0, memory["usage"] - cached))
