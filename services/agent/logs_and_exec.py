"""The agent's end of shared/messages/pod_access.py: logs, and commands run in a pod."""

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress

from tidelog.services.agent.driver import STDERR, STDOUT, Driver, Session, StartError
from tidelog.services.agent.logs import read_logs
from tidelog.services.agent.pod_runner import PodKeeper
from tidelog.services.agent.store import Store
from tidelog.shared.backend.interface import Bus
from tidelog.shared.messages import pod_access
from tidelog.shared.messages.pod_access import (
    Declined,
    ExecOutput,
    ExecStarted,
    ReadExec,
    ReadLogs,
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
    """A command's output is fetched only when it is asked for, so a slow reader slows just that."""

    def __init__(self, session: Session, patience: asyncio.Timeout) -> None:
        self.finished = asyncio.Event()
        self._session = session
        self._patience = patience
        self._next: asyncio.Task[ExecOutput] | None = None
        self._writing = asyncio.Lock()
        self._writes: set[asyncio.Task[None]] = set()

    async def read(self, wait: Seconds) -> ExecOutput:
        self._patience.reschedule(asyncio.get_running_loop().time() + UNREAD_SECONDS)
        reading = self._next = self._next or asyncio.create_task(self._fetch())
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
        """Nothing may use the session once it has been closed."""
        tasks = [*self._writes, *([self._next] if self._next else [])]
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


class Access:
    def __init__(
        self, store: Store, drivers: Mapping[str, Driver], keepers: Mapping[Uid, PodKeeper]
    ) -> None:
        self._store = store
        self._drivers = drivers
        self._keepers = keepers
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
        if isinstance(request, ReadLogs | StartExec):
            return await self._open(request)
        if (running := self._execs.get(request.session)) is None:
            return Declined("the command has ended, or its agent has restarted")
        if isinstance(request, ReadExec):
            return await running.read(request.wait)
        await running.write(request)
        return ExecOutput()

    async def _open(self, request: ReadLogs | StartExec) -> pod_access.Reply:
        if (home := self._store.homes.get(request.pod)) is None:
            return Declined("its host has nothing of it: it never started, or is long gone")
        by_name = {container.name: container for container in home.containers}
        if request.container not in by_name:
            return Declined(f"it has no container {request.container!r}, only {', '.join(by_name)}")
        run, driver = home.latest_run(by_name[request.container]), self._drivers[home.spec.driver]
        if isinstance(request, ReadLogs):
            return await read_logs(driver, run, request)
        keeper = self._keepers.get(request.pod)
        if keeper is None or not home.record.lives[request.container].status.running:
            return Declined(f"{request.container} is not running")
        if not request.command:
            return Declined("no command was given")
        launch = await keeper.containers[request.container].launch()
        return await self._start(
            driver.execute(run, launch, request.command, stdin=request.stdin, tty=request.tty)
        )

    async def _start(self, opening: AbstractAsyncContextManager[Session]) -> pod_access.Reply:
        if len(self._tasks) >= MAX_SESSIONS:
            return Declined(f"its host already runs {MAX_SESSIONS} commands, which is the limit")
        reply: asyncio.Future[pod_access.Reply] = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(self._hold(opening, reply))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return await asyncio.shield(reply)

    async def _hold(
        self, opening: AbstractAsyncContextManager[Session], reply: asyncio.Future[pod_access.Reply]
    ) -> None:
        name, problem = secrets.token_hex(16), "the command could not be started"
        try:
            with suppress(TimeoutError):
                async with opening as session:
                    try:
                        async with asyncio.timeout(UNREAD_SECONDS) as patience:
                            self._execs[name] = _Exec(session, patience)
                            reply.set_result(ExecStarted(name))
                            await self._execs[name].finished.wait()
                    finally:
                        await self._execs.pop(name).close()
        except StartError as error:
            problem = str(error)
        finally:
            if not reply.done():
                reply.set_result(Declined(problem))
