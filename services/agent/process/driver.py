"""The process driver. Each container is a host process, under a wrapper that outlives the agent."""

import asyncio
import os
import re
import signal
import sys
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from tidelog.services.agent import ports
from tidelog.services.agent.driver import (
    Session,
    Started,
    StartError,
    TerminalSize,
    Usage,
    uninterrupted,
)
from tidelog.services.agent.launch import LaunchSpec, StartBlocked, identity
from tidelog.services.agent.process import process_tree, volumes, wrapper, wrapper_control
from tidelog.services.agent.process.session import open_session
from tidelog.services.agent.store import Attempt, PodDirectory, PodStore, main_port
from tidelog.shared.model.common.quantity import parse_quantity
from tidelog.shared.model.compute.pod import Exit


class ProcessDriver:
    def __init__(self, store: PodStore, address: str) -> None:
        self._store = store
        self._address = address
        self._sampler = process_tree.UsageSampler()
        self._wrappers: dict[Attempt, int] = {}
        self._spawning: set[Path] = set()

    async def prepare(self, pod_dir: PodDirectory) -> None:
        folders = (pod_dir.latest_attempt(container).path for container in pod_dir.containers)
        if not any(
            folder in self._spawning or wrapper_control.is_locked(folder) for folder in folders
        ):
            keys = [main_port(container) for container in pod_dir.containers]
            keys += [str(port.container_port) for c in pod_dir.containers for port in c.ports]
            ports.assign(self._store, pod_dir, self._address, keys, check_on=self._address)

    async def pod_ip(self, pod_dir: PodDirectory) -> str:
        return pod_dir.record.address

    def variables(self, attempt: Attempt) -> dict[str, str]:
        record = attempt.pod_dir.record
        named = {
            f"PORT_{re.sub(r'[^A-Z0-9]', '_', port.name.upper())}": str(port.container_port)
            for container in attempt.pod_dir.containers
            for port in container.ports
            if port.name
        }
        keys = {"PORT": main_port(attempt.container), **named}
        return {
            "HOST": record.address,
            "POD_DIR": str(volumes.work_dir(attempt.pod_dir)),
            **{name: str(record.ports[key]) for name, key in keys.items() if key in record.ports},
        }

    async def start(self, attempt: Attempt, launch: LaunchSpec) -> Started:
        if identity(attempt.pod_dir.spec, attempt.container).run_as_non_root and os.geteuid() == 0:
            raise StartBlocked("runAsNonRoot is set, but a process runs as its agent does: as root")
        volumes.mount_all(attempt, launch)
        if not (directory := _working_dir(attempt)).is_dir():
            raise StartError(f"its workingDir, {directory}, is not a directory")
        command, env = [*launch.command, *launch.args], self._environment(attempt, launch.env)
        self._spawning.add(attempt.path)
        try:
            stderr = await uninterrupted(
                asyncio.to_thread(wrapper_control.spawn, attempt.path, command, env, directory)
            )
        finally:
            self._spawning.discard(attempt.path)
        if started := await self.find(attempt):
            return started
        if problem := wrapper_control.read(attempt.path / "failed"):
            raise StartError(f"{attempt.container.command[0]}: {problem}")
        last_line = stderr.strip().rpartition("\n")[2]
        raise StartError(f"its wrapper failed: {launch.redact(last_line) or 'it was killed'}")

    async def find(self, attempt: Attempt) -> Started | None:
        # An earlier agent's wrapper may be half way through starting it.
        while wrapper_control.is_starting(attempt.path):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        start_info = wrapper_control.read_start_info(attempt.path)
        if start_info is None or wrapper_control.read(attempt.path / "failed"):
            return None
        return Started(
            start_info.time, start_info.pid or None, alive=wrapper_control.is_locked(attempt.path)
        )

    async def wait(self, attempt: Attempt) -> Exit:
        start_info = wrapper_control.read_start_info(attempt.path)
        if start_info and start_info.wrapper:
            self._wrappers[attempt] = start_info.wrapper
        try:
            await wrapper_control.until_unlocked(attempt.path)
        finally:
            self._wrappers.pop(attempt, None)
        ended = wrapper_control.read_exit(attempt.path)
        if start_info and (
            not ended or sys.platform != "linux" or (attempt.path / "entered").exists()
        ):
            await asyncio.to_thread(process_tree.kill_orphans, self._marker(attempt), start_info)
        if not ended:
            why = "the host restarted, or its wrapper was killed"
            if (attempt.path / "exit").exists():
                why = f"its exit status was lost, as {attempt.path / 'exit'} is damaged"
            return Exit("Lost", time.time(), message=why)
        when, code = ended
        if code >= 0:
            return Exit("Error" if code else "Completed", when, code)
        return Exit("OOMKilled" if (attempt.path / "oom").exists() else "Error", when, signal=-code)

    async def terminate(self, attempt: Attempt) -> None:
        wrapper_control.send_signal(attempt.path, signal.SIGTERM)

    async def kill(self, attempt: Attempt) -> None:
        wrapper_control.send_signal(attempt.path, wrapper.KILL_SIGNAL)

    async def discard(self, attempt: Attempt) -> None:
        """A process leaves nothing behind."""

    async def release(self, pod_dir: PodDirectory) -> None:
        """A process pod holds nothing between runs."""

    async def remove(self, pod_dir: PodDirectory) -> None:
        await asyncio.to_thread(volumes.remove_all, pod_dir)

    async def accepts(self, attempt: Attempt, port: int) -> bool:
        try:
            _, writer = await asyncio.open_connection(
                attempt.pod_dir.record.address, attempt.pod_dir.record.ports[str(port)]
            )
        except OSError:
            return False
        writer.close()
        return True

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
        # The command is not a descendant of the wrapper. This marker makes `wait` search for
        # processes that it leaves behind.
        with suppress(OSError):
            (attempt.path / "entered").touch()
        known = launch.env or process_tree.environment(
            wrapper_control.read_start_info(attempt.path), self._marker(attempt)
        )
        env = self._environment(attempt, self.variables(attempt) | known)
        async with open_session(command, env, _working_dir(attempt), tty) as session:
            if not stdin and not tty:
                await session.close_stdin()
            yield session

    async def collect_log(self, attempt: Attempt) -> None:
        """The wrapper writes it."""

    async def measure(self) -> dict[Attempt, Usage]:
        """Also enforces memory limits, as a plain process has no cgroup to do that."""
        if not (wrappers := dict(self._wrappers)):
            return {}
        by_wrapper = await asyncio.to_thread(self._sampler.measure, wrappers.values())
        usage = {attempt: by_wrapper[pid] for attempt, pid in wrappers.items() if pid in by_wrapper}
        for attempt, used in usage.items():
            limit = parse_quantity(attempt.container.resources.limits.get("memory", "0"))
            if 0 < limit < used.memory_bytes:
                # A process that exits during a measurement has its share counted twice.
                again = await asyncio.to_thread(self._sampler.memory, wrappers[attempt])
                if again > limit and attempt in self._wrappers:
                    (attempt.path / "oom").touch()
                    await self.kill(attempt)
        return usage

    def _marker(self, attempt: Attempt) -> str:
        return f"{self._store.identity}.{attempt.pod_dir.record.ref.uid}.{attempt.path.name}"

    def _environment(self, attempt: Attempt, given: dict[str, str]) -> dict[str, str]:
        return {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": os.environ.get("HOME", str(volumes.work_dir(attempt.pod_dir))),
            "LANG": os.environ.get("LANG", "C.UTF-8"),
            **given,
            process_tree.MARKER_VARIABLE: self._marker(attempt),
        }


def _working_dir(attempt: Attempt) -> Path:
    return volumes.work_dir(attempt.pod_dir) / attempt.container.working_dir
