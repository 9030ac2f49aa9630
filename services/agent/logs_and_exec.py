"""Serves `tidelog logs`, `exec` and `top`. The messages are in shared/messages/pod_access.py."""

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress

from tidelog.services.agent.driver import STDERR, STDOUT, Driver, Session, StartError
from tidelog.services.agent.logs import read_logs
from tidelog.services.agent.pod_runner import PodRunner
from tidelog.services.agent.store import PodStore
from tidelog.services.agent.usage_monitor import UsageMonitor
from tidelog.shared.backend.interface import Bus
from tidelog.shared.messages import pod_access
from tidelog.shared.messages.pod_access import (
    Declined,
    ExecOutput,
    ExecStarted,
    ReadExec,
    ReadLogs,
    ReadUsage,
    StartExec,
    WriteExec,
)
from tidelog.shared.model.base import Seconds, Uid
from tidelog.shared.model.log import codec

MAX_SESSIONS = 64
UNREAD_SECONDS = 60
_KILLED = 137
_decode_request = codec.decoder(pod_access.Request)


class _Exec:
    """One exec session. Output is read on demand, so a slow client slows only its own command."""

    def __init__(self, session: Session, idle_timeout: asyncio.Timeout) -> None:
        self.finished = asyncio.Event()
        self._session = session
        self._idle_timeout = idle_timeout
        self._next: asyncio.Task[ExecOutput] | None = None
        self._writing = asyncio.Lock()
        self._writes: set[asyncio.Task[None]] = set()

    async def read(self, wait: Seconds) -> ExecOutput:
        self._idle_timeout.reschedule(asyncio.get_running_loop().time() + UNREAD_SECONDS)
        if self._next is None:
            self._next = asyncio.create_task(self._fetch())
        reading = self._next
        await asyncio.wait([reading], timeout=min(max(wait, 0.01), UNREAD_SECONDS / 2))
        if not reading.done() or self._next is not reading:
            return ExecOutput()
        self._next = None
        output = ExecOutput(exit_code=_KILLED) if reading.cancelled() else reading.result()
        if output.exit_code is not None:
            self.finished.set()
        return output

    async def write(self, request: WriteExec) -> None:
        if request.kill:
            self.finished.set()
            return
        if request.resize:
            await self._session.resize(request.resize)
        feeding = asyncio.create_task(self._feed(request))
        self._writes.add(feeding)
        feeding.add_done_callback(self._writes.discard)
        await asyncio.wait([feeding])

    async def close(self) -> None:
        """Cancel pending reads and writes, which must not touch the session after it closes."""
        tasks: list[asyncio.Task[object]] = [*self._writes]
        if self._next:
            tasks.append(self._next)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _feed(self, request: WriteExec) -> None:
        async with self._writing:
            await self._session.write(request.stdin)
            if request.close_stdin:
                await self._session.close_stdin()

    async def _fetch(self) -> ExecOutput:
        piece = await self._session.read()
        if piece is None:
            return ExecOutput(exit_code=await self._session.exit_code())
        stream, data = piece
        return ExecOutput(data if stream == STDOUT else b"", data if stream == STDERR else b"")


class LogsAndExec:
    def __init__(
        self,
        store: PodStore,
        drivers: Mapping[str, Driver],
        runners: Mapping[Uid, PodRunner],
        usage: UsageMonitor,
    ) -> None:
        self._usage = usage
        self._store = store
        self._drivers = drivers
        self._runners = runners
        self._execs: dict[str, _Exec] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def serve(self, bus: Bus, host: str) -> None:
        try:
            async with bus.serve(pod_access.subject(host), self._handle):
                await asyncio.Future()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _handle(self, data: bytes) -> bytes:
        try:
            request = _decode_request(data)
        except codec.UNREADABLE as error:
            return codec.encode(Declined(f"the agent cannot read the request: {error}"))
        return codec.encode(await self._answer(request))

    async def _answer(self, request: pod_access.Request) -> pod_access.Reply:
        if isinstance(request, ReadUsage):
            return await self._usage.current()
        if isinstance(request, ReadLogs | StartExec):
            return await self._open(request)
        if (running := self._execs.get(request.session)) is None:
            return Declined("the command has ended, or its agent has restarted")
        if isinstance(request, ReadExec):
            return await running.read(request.wait)
        await running.write(request)
        return ExecOutput()

    async def _open(self, request: ReadLogs | StartExec) -> pod_access.Reply:
        if (pod_dir := self._store.pod_dirs.get(request.pod)) is None:
            return Declined("its host has no record of it: it never started, or its logs expired")
        by_name = {container.name: container for container in pod_dir.containers}
        if request.container not in by_name:
            return Declined(f"it has no container {request.container!r}, only {', '.join(by_name)}")
        attempt, driver = (
            pod_dir.latest_attempt(by_name[request.container]),
            self._drivers[pod_dir.spec.driver],
        )
        if isinstance(request, ReadLogs):
            return await read_logs(driver, attempt, request)
        runner = self._runners.get(request.pod)
        if runner is None or not pod_dir.record.states[request.container].status.running:
            return Declined(f"{request.container} is not running")
        if not request.command:
            return Declined("no command was given")
        launch = await runner.containers[request.container].launch()
        return await self._start(
            driver.execute(attempt, launch, request.command, stdin=request.stdin, tty=request.tty)
        )

    async def _start(self, opening: AbstractAsyncContextManager[Session]) -> pod_access.Reply:
        if len(self._tasks) >= MAX_SESSIONS:
            return Declined(f"its host already runs {MAX_SESSIONS} commands, which is the limit")
        reply: asyncio.Future[pod_access.Reply] = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(self._run_session(opening, reply))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return await asyncio.shield(reply)

    async def _run_session(
        self, opening: AbstractAsyncContextManager[Session], reply: asyncio.Future[pod_access.Reply]
    ) -> None:
        name, problem = secrets.token_hex(16), "the command could not be started"
        try:
            with suppress(TimeoutError):
                async with opening as session:
                    try:
                        async with asyncio.timeout(UNREAD_SECONDS) as idle_timeout:
                            self._execs[name] = _Exec(session, idle_timeout)
                            reply.set_result(ExecStarted(name))
                            await self._execs[name].finished.wait()
                    finally:
                        await self._execs.pop(name).close()
        except StartError as error:
            problem = str(error)
        finally:
            if not reply.done():
                reply.set_result(Declined(problem))
