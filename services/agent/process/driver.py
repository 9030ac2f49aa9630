"""Each container is a process on the host, under a wrapper that outlives the agent."""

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
from tidelog.services.agent.launch import Blocked, Launch, identity
from tidelog.services.agent.process import runs, trees, volumes, wrapper
from tidelog.services.agent.process.session import open_session
from tidelog.services.agent.store import Home, Run, Store, main_port
from tidelog.shared.model.common.quantity import parse_quantity
from tidelog.shared.model.compute.pod import Exit


class ProcessDriver:
    def __init__(self, store: Store, address: str) -> None:
        self._store = store
        self._address = address
        self._census = trees.Census()
        self._wrappers: dict[Run, int] = {}
        self._spawning: set[Path] = set()

    async def prepare(self, home: Home) -> None:
        folders = (home.latest_run(container).path for container in home.containers)
        if not any(folder in self._spawning or runs.is_held(folder) for folder in folders):
            keys = [main_port(container) for container in home.containers]
            keys += [str(port.container_port) for c in home.containers for port in c.ports]
            ports.assign(self._store, home, self._address, keys, check_on=self._address)

    def variables(self, run: Run) -> dict[str, str]:
        record = run.home.record
        named = {
            f"PORT_{re.sub(r'[^A-Z0-9]', '_', port.name.upper())}": str(port.container_port)
            for container in run.home.containers
            for port in container.ports
            if port.name
        }
        keys = {"PORT": main_port(run.container), **named}
        return {
            "HOST": record.address,
            "POD_DIR": str(volumes.pod_dir(run.home)),
            **{name: str(record.ports[key]) for name, key in keys.items() if key in record.ports},
        }

    async def start(self, run: Run, launch: Launch) -> Started:
        if identity(run.home.spec, run.container).run_as_non_root and os.geteuid() == 0:
            raise Blocked("runAsNonRoot is set, but a process runs as its agent does: as root")
        volumes.mount_all(run, launch)
        if not (directory := _working_dir(run)).is_dir():
            raise StartError(f"its workingDir, {directory}, is not a directory")
        command, env = [*launch.command, *launch.args], self._environment(run, launch.env)
        self._spawning.add(run.path)
        try:
            complaint = await uninterrupted(
                asyncio.to_thread(runs.spawn, run.path, command, env, directory)
            )
        finally:
            self._spawning.discard(run.path)
        if started := await self.find(run):
            return started
        if problem := runs.read(run.path / "failed"):
            raise StartError(f"{run.container.command[0]}: {problem}")
        last_line = complaint.strip().rpartition("\n")[2]
        raise StartError(f"its wrapper failed: {launch.redact(last_line) or 'it was killed'}")

    async def find(self, run: Run) -> Started | None:
        # An earlier agent's wrapper may be half way through starting it.
        while runs.is_held(run.path) and not runs.read(run.path / "started"):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        note = runs.read_note(run.path)
        if note is None or runs.read(run.path / "failed"):
            return None
        return Started(note.time, note.pid, alive=runs.is_held(run.path))

    async def wait(self, run: Run) -> Exit:
        note = runs.read_note(run.path)
        if note:
            self._wrappers[run] = note.wrapper
        try:
            await runs.released(run.path)
        finally:
            self._wrappers.pop(run, None)
        facts = runs.read(run.path / "exit").split()
        if note and (not facts or sys.platform != "linux" or (run.path / "entered").exists()):
            await asyncio.to_thread(trees.kill_strays, self._mark(run), note)
        if not facts:
            return Exit(
                "Lost", time.time(), message="the host restarted, or its wrapper was killed"
            )
        when, code = float(facts[0]), int(facts[1])
        if code >= 0:
            return Exit("Error" if code else "Completed", when, code)
        return Exit("OOMKilled" if (run.path / "oom").exists() else "Error", when, signal=-code)

    async def terminate(self, run: Run) -> None:
        runs.order(run.path, signal.SIGTERM)

    async def kill(self, run: Run) -> None:
        runs.order(run.path, wrapper.KILL_ORDER)

    async def discard(self, run: Run) -> None:
        """A process leaves nothing behind."""

    async def release(self, home: Home) -> None:
        """A process pod holds nothing between runs."""

    async def remove(self, home: Home) -> None:
        await asyncio.to_thread(volumes.remove_all, home)

    async def accepts(self, run: Run, port: int) -> bool:
        try:
            _, writer = await asyncio.open_connection(
                run.home.record.address, run.home.record.ports[str(port)]
            )
        except OSError:
            return False
        writer.close()
        return True

    @asynccontextmanager
    async def execute(
        self,
        run: Run,
        launch: Launch,
        command: Sequence[str],
        *,
        stdin: bool = False,
        tty: TerminalSize | None = None,
    ) -> AsyncIterator[Session]:
        # It is no descendant of the wrapper's, so whatever it leaves has to be looked for.
        with suppress(OSError):
            (run.path / "entered").touch()
        known = launch.env or trees.environment(runs.read_note(run.path), self._mark(run))
        env = self._environment(run, self.variables(run) | known)
        async with open_session(command, env, _working_dir(run), tty) as session:
            if not stdin and not tty:
                await session.close_stdin()
            yield session

    async def collect_log(self, run: Run) -> None:
        """The wrapper writes it."""

    async def measure(self) -> dict[Run, Usage]:
        """No memory limit binds a plain process, so this is also where one is enforced."""
        if not (wrappers := dict(self._wrappers)):
            return {}
        by_wrapper = await asyncio.to_thread(self._census.measure, wrappers.values())
        usage = {run: by_wrapper[pid] for run, pid in wrappers.items() if pid in by_wrapper}
        for run, used in usage.items():
            limit = parse_quantity(run.container.resources.limits.get("memory", "0"))
            if 0 < limit < used.memory_bytes:
                own = await asyncio.to_thread(self._census.own_memory, wrappers[run])
                if own > limit and run in self._wrappers:
                    (run.path / "oom").touch()
                    await self.kill(run)
        return usage

    def _mark(self, run: Run) -> str:
        return f"{self._store.identity}.{run.home.record.ref.uid}.{run.path.name}"

    def _environment(self, run: Run, given: dict[str, str]) -> dict[str, str]:
        return {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": os.environ.get("HOME", str(volumes.pod_dir(run.home))),
            "LANG": os.environ.get("LANG", "C.UTF-8"),
            **given,
            trees.MARK: self._mark(run),
        }


def _working_dir(run: Run) -> Path:
    return volumes.pod_dir(run.home) / run.container.working_dir
