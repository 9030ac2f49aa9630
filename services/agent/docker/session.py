"""`docker exec`, for exec probes, hooks and `tidelog exec`."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiodocker import DockerError
from aiodocker.containers import DockerContainer
from aiodocker.execs import Exec
from aiodocker.stream import Stream

from tidelog.services.agent.docker.engine import UNREACHABLE
from tidelog.services.agent.driver import StartError, TerminalSize

_CLOSED = (aiohttp.ClientError, OSError, RuntimeError, AssertionError)
"""What aiodocker raises when the other end has closed."""


class DockerSession:
    def __init__(self, command: Exec, stream: Stream, tty: TerminalSize | None) -> None:
        self._command = command
        self._stream = stream
        self._tty = tty

    async def read(self) -> tuple[int, bytes] | None:
        with suppress(*_CLOSED):
            return await self._stream.read_out()
        return None

    async def write(self, data: bytes) -> None:
        with suppress(*_CLOSED):
            await self._stream.write_in(data)

    async def close_stdin(self) -> None:
        if self._tty:
            await self.write(b"\x04")
            return
        # aiodocker can only close both directions at once.
        response = self._stream._resp  # noqa: SLF001
        if response and response.connection and response.connection.transport:
            with suppress(*_CLOSED):
                response.connection.transport.write_eof()

    async def resize(self, size: TerminalSize) -> None:
        with suppress(DockerError):
            await self._command.resize(w=size[0], h=size[1])

    async def exit_code(self) -> int:
        try:
            while (found := await self._command.inspect())["Running"] or found["ExitCode"] is None:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        except DockerError:
            return 137  # Killed along with its container.
        return int(found["ExitCode"])


@asynccontextmanager
async def open_session(
    container: DockerContainer, command: Sequence[str], *, stdin: bool, tty: TerminalSize | None
) -> AsyncIterator[DockerSession]:
    try:
        created = await container.exec(list(command), stdin=stdin, tty=bool(tty))
        stream = await created.start(detach=False).__aenter__()
    except DockerError as error:
        # An outage of Docker says nothing about the container, so it must not fail a probe.
        if error.status == UNREACHABLE:
            raise
        raise StartError("the container is not running") from None
    try:
        session = DockerSession(created, stream, tty)
        if tty:
            await session.resize(tty)
        yield session
    finally:
        with suppress(*_CLOSED):
            await stream.close()
