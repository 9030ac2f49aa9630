"""The Docker driver. Each attempt is a separate container, which survives an agent restart."""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from weakref import WeakValueDictionary

import aiohttp
from aiodocker import DockerError
from aiodocker.containers import DockerContainer

from tidelog.services.agent.docker import images, volumes
from tidelog.services.agent.docker.config import container_config, health_command
from tidelog.services.agent.docker.engine import UNREACHABLE, Engine, Json, ignore_status
from tidelog.services.agent.docker.names import Names
from tidelog.services.agent.docker.pinned_images import ensure_pinned
from tidelog.services.agent.docker.sandbox import Dns, Sandboxes
from tidelog.services.agent.docker.session import open_session
from tidelog.services.agent.driver import (
    Session,
    Started,
    StartError,
    TerminalSize,
    Usage,
    uninterrupted,
)
from tidelog.services.agent.launch import LaunchSpec, StartBlocked
from tidelog.services.agent.process.wrapper import append_log
from tidelog.services.agent.store import Attempt, PodDirectory, PodStore
from tidelog.shared.model.base import Instant
from tidelog.shared.model.compute.pod import Exit
from tidelog.shared.model.compute.pod_template import RESTART
from tidelog.shared.model.compute.probes import IMAGE_HEALTHCHECK
from tidelog.shared.runtime.files import write_atomically

_RETRY_SECONDS = 1
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[-+]\d\d:\d\d)")
_DOCKER_ERRORS = (DockerError, aiohttp.ClientError)
_EXEC_PROBLEMS = ("executable file not found", "no such file or directory", "permission denied")


class DockerDriver:
    def __init__(
        self, engine: Engine, store: PodStore, address: str, dns: Dns | None = None
    ) -> None:
        self._engine = engine
        self._store = store
        self._sandboxes = Sandboxes(engine, store, address, dns)
        self._dns = dns
        self._usage: dict[Attempt, Usage] = {}
        self._collecting: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    async def prepare(self, pod_dir: PodDirectory) -> None:
        with _as_blocked():
            await uninterrupted(self._sandboxes.ensure(pod_dir))
        if self._dns:
            await self._dns.until_resolvable()

    async def pod_ip(self, pod_dir: PodDirectory) -> str:
        with _as_blocked():
            return await self._sandboxes.bridge_address(pod_dir)

    def variables(self, attempt: Attempt) -> dict[str, str]:
        return {}

    async def start(self, attempt: Attempt, launch: LaunchSpec) -> Started:
        with _as_blocked(launch):
            if started := await self.find(attempt):
                return started
            engine, store, container = self._engine, self._store, attempt.container
            if launch.pinned_image:
                image = await ensure_pinned(engine, store, container, launch)
            else:
                image = await images.ensure(engine, container, launch, store.pulled_images)
            return await uninterrupted(self._create_and_start(attempt, launch, image))

    async def _create_and_start(self, attempt: Attempt, launch: LaunchSpec, image: Json) -> Started:
        names = self._names(attempt.pod_dir)
        config = container_config(
            attempt.pod_dir.record.template, attempt.container, launch, image, names.sandbox
        )
        config["Labels"] = names.labels
        config["HostConfig"] |= await volumes.mount_all(self._engine, attempt, names, launch)
        attempt.path.mkdir(parents=True, exist_ok=True)
        # A name conflict means that a previous agent already created it.
        with ignore_status(409):
            await self._engine.client.containers.create(config, name=names.container(attempt))
        if started := await self.find(attempt):
            return started
        try:
            await self._container(attempt).start()
        except DockerError as error:
            if error.status == UNREACHABLE:
                raise
            raise StartError(_explain(attempt, launch, error.message)) from None
        started = await self.find(attempt)
        if started is None:
            raise StartError("its container was removed as it started")
        return started

    async def find(self, attempt: Attempt) -> Started | None:
        found = await self._inspect(attempt) if attempt.path.exists() else None
        if found is None or found["State"]["Status"] == "created":
            return None
        state = found["State"]
        return Started(_instant(state["StartedAt"]), None, found["Id"], state["Running"])

    async def wait(self, attempt: Attempt) -> Exit:
        while True:
            # An engine that restarts may keep its containers running.
            with suppress(*_DOCKER_ERRORS):
                if result := await self._wait_once(attempt):
                    await self.collect_log(attempt)
                    return result
            await asyncio.sleep(_RETRY_SECONDS)

    async def _wait_once(self, attempt: Attempt) -> Exit | None:
        annotations = attempt.pod_dir.annotations
        if found := await self._inspect(attempt):
            sandbox = found["HostConfig"]["NetworkMode"].removeprefix("container:")
            await self._until_either_ends(attempt, sandbox)
            found = await self._inspect(attempt)
        if found is None:
            return Exit("Lost", time.time(), message="its container was removed")
        sandbox_info = await self._engine.inspect(sandbox)
        has_sandbox = sandbox_info and sandbox_info["State"]["Running"]
        # One that a reboot has stopped must not be left exited, as if its work were done.
        if not found["State"]["Running"] and (has_sandbox or RESTART not in annotations):
            return _exit(found["State"])
        if has_sandbox:
            return None
        await self.kill(attempt)
        await self._container(attempt).wait()
        return Exit("Lost", time.time(), message="its sandbox container exited")

    async def _until_either_ends(self, attempt: Attempt, sandbox: str) -> None:
        both = (self._container(attempt), self._engine.client.containers.container(sandbox))
        endings = [asyncio.ensure_future(container.wait()) for container in both]
        tasks = (*endings, asyncio.ensure_future(self._follow_usage(attempt)))
        try:
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._usage.pop(attempt, None)

    async def _follow_usage(self, attempt: Attempt) -> None:
        """Follow the container's stats stream, which Docker updates once a second."""
        async for stats in self._container(attempt).stats(stream=True):
            if usage := _usage(stats):
                self._usage[attempt] = usage

    async def terminate(self, attempt: Attempt) -> None:
        if found := await self._inspect(attempt):
            await self._signal(attempt, found["Config"].get("StopSignal") or "SIGTERM")

    async def kill(self, attempt: Attempt) -> None:
        await self._signal(attempt, "SIGKILL")

    async def _signal(self, attempt: Attempt, name: str) -> None:
        with ignore_status(404, 409):
            await self._container(attempt).kill(signal=name)

    async def discard(self, attempt: Attempt) -> None:
        await self._engine.delete(self._container(attempt).id)

    async def release(self, pod_dir: PodDirectory) -> None:
        await self._clear(pod_dir, with_data=False)

    async def remove(self, pod_dir: PodDirectory) -> None:
        await self._clear(pod_dir, with_data=True)

    async def _clear(self, pod_dir: PodDirectory, *, with_data: bool) -> None:
        if not pod_dir.record.address and not (pod_dir.path / "runs").exists():
            return  # Nothing was created, perhaps because Docker is down. Do not call it.
        names = self._names(pod_dir)
        found = await self._engine.client.containers.list(all=1, filters=json.dumps(names.filters))
        for container in found:
            await self._engine.delete(container.id)
        await volumes.delete(self._engine, pod_dir, names, with_data=with_data)
        self._sandboxes.forget(pod_dir)

    async def accepts(self, attempt: Attempt, port: int) -> bool:
        return await self._sandboxes.accepts(attempt.pod_dir, port)

    @asynccontextmanager
    async def execute(
        self,
        attempt: Attempt,
        launch: LaunchSpec,
        command: Sequence[str],
        *,
        stdin: bool = False,
        tty: TerminalSize | None = None,
    ) -> AsyncIterator[Session]:
        if tuple(command) == IMAGE_HEALTHCHECK:
            command = await self._health_command(attempt)
        async with open_session(self._container(attempt), command, stdin=stdin, tty=tty) as session:
            yield session

    async def _health_command(self, attempt: Attempt) -> list[str]:
        if (found := await self._inspect(attempt)) is None:
            raise StartError("the container is not running")
        if command := health_command(await self._engine.client.images.inspect(found["Image"])):
            return command
        raise StartError("the image has no HEALTHCHECK")

    async def collect_log(self, attempt: Attempt) -> None:
        """Copy new log lines to the attempt's directory, so that they outlast the container."""
        checkpoint = attempt.path / "collected"
        async with self._collecting.setdefault(attempt.path, asyncio.Lock()):
            with suppress(*_DOCKER_ERRORS, OSError):
                last = checkpoint.read_text(errors="replace") if checkpoint.exists() else ""
                if not _TIMESTAMP.fullmatch(last):
                    last = ""
                since = int(_instant(last)) if last else 0
                lines = await self._container(attempt).log(
                    stdout=True, stderr=True, timestamps=True, since=since
                )
                # Docker's timestamps have a fixed width, so they can be compared as text.
                new = [parts for line in lines if (parts := line.partition(" "))[0] > last]
                if new:
                    if not last:  # The checkpoint may have been damaged. Copy no line twice.
                        for segment in (*attempt.path.glob("log.*"), *attempt.path.glob("times.*")):
                            segment.unlink()
                    writes = [(_nanoseconds(stamp), text.encode()) for stamp, _, text in new]
                    append_log(str(attempt.path), writes)
                    write_atomically(checkpoint, max(stamp for stamp, _, _ in new).encode())

    async def measure(self) -> dict[Attempt, Usage]:
        return dict(self._usage)

    async def _inspect(self, attempt: Attempt) -> Json | None:
        return await self._engine.inspect(self._container(attempt).id)

    def _container(self, attempt: Attempt) -> DockerContainer:
        return self._engine.client.containers.container(
            self._names(attempt.pod_dir).container(attempt)
        )

    def _names(self, pod_dir: PodDirectory) -> Names:
        return Names(self._store.identity, pod_dir.record.ref)


@contextmanager
def _as_blocked(launch: LaunchSpec | None = None) -> Iterator[None]:
    try:
        yield
    except _DOCKER_ERRORS as error:
        if not isinstance(error, DockerError) or error.status == UNREACHABLE:
            raise StartBlocked("the Docker engine is not answering", "DockerUnavailable") from None
        message = launch.redact(error.message) if launch else error.message
        raise StartBlocked(message, "CreateContainerError") from None


def _explain(attempt: Attempt, launch: LaunchSpec, message: str) -> str:
    """A start error that is safe to record.

    Docker's own message quotes the expanded command, which may contain an escaped secret.
    """
    if "exec: " not in message:
        return launch.redact(message)
    problem = next((text for text in _EXEC_PROBLEMS if text in message), "it cannot be run")
    name = (
        attempt.container.command[0]
        if attempt.container.command
        else "the image's entrypoint or command"
    )
    return f"{name}: {problem}"


def _instant(text: str) -> Instant:
    return datetime.fromisoformat(text).timestamp()


def _nanoseconds(stamp: str) -> int:
    """A line with no timestamp, as Docker's own errors are, counts as written now."""
    return round(_instant(stamp) * 1e6) * 1000 if _TIMESTAMP.fullmatch(stamp) else time.time_ns()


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
    # The working set, as in Kubernetes: inactive page cache does not count.
    details = memory.get("stats", {})
    cached = details.get("total_inactive_file", details.get("inactive_file", 0))
    return Usage(max(0, spent) / seconds, max(0, memory["usage"] - cached))
