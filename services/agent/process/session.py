"""Exec sessions in a process pod, for exec probes, hooks and `tidelog exec`."""

import asyncio
import os
import re
import signal
import sys
import termios
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import cache
from pathlib import Path

from tidelog.services.agent.driver import STDERR, STDOUT, StartError, TerminalSize
from tidelog.services.agent.process.wrapper import drop_port_privilege

# A helper program that attaches to the terminal. `preexec_fn` is unsafe in a process with threads.
_ON_TERMINAL = """
import os, signal, sys
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.login_tty(os.open(os.ttyname(0), os.O_RDWR))
try:
    os.execvp(sys.argv[1], sys.argv[1:])
except OSError as error:
    print(f"{sys.argv[1]}: {error.strerror}")
    sys.exit(127)
"""


class ProcessSession:
    """Works on file descriptors, which may be pipes or a pseudo-terminal."""

    def __init__(
        self, process: asyncio.subprocess.Process, stdin: int, outputs: dict[int, int]
    ) -> None:
        self._stdin = stdin
        self._outputs = outputs
        self._ended = asyncio.ensure_future(process.wait())

    async def read(self) -> tuple[int, bytes] | None:
        while self._outputs:
            ended = self._ended.done()
            for descriptor, stream in list(self._outputs.items()):
                try:
                    data = os.read(descriptor, 2**16)
                except BlockingIOError:
                    continue
                except OSError:  # A pseudo-terminal signals end of file with EIO.
                    data = b""
                if data:
                    await asyncio.sleep(0)
                    return stream, data
                del self._outputs[descriptor]
            if ended or not self._outputs:
                break
            await self._until_ready(list(self._outputs), writing=False)
        return None

    async def write(self, data: bytes) -> None:
        while data and not self._ended.done():
            try:
                data = data[os.write(self._stdin, data) :]
            except BlockingIOError:
                await self._until_ready([self._stdin], writing=True)
            except OSError:
                return

    async def close_stdin(self) -> None:
        if os.isatty(self._stdin):
            await self.write(b"\x04")
        else:
            # Close the pipe but keep its descriptor open, so that it is not reused for another file
            # before the session ends.
            with Path(os.devnull).open("wb") as devnull:  # noqa: ASYNC230
                os.dup2(devnull.fileno(), self._stdin, inheritable=False)

    async def resize(self, size: TerminalSize) -> None:
        if os.isatty(self._stdin):
            termios.tcsetwinsize(self._stdin, size[::-1])

    async def exit_code(self) -> int:
        code = await asyncio.shield(self._ended)
        return code if code >= 0 else 128 - code

    async def _until_ready(self, descriptors: list[int], *, writing: bool) -> None:
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        waiting = asyncio.ensure_future(ready.wait())
        for descriptor in descriptors:
            (loop.add_writer if writing else loop.add_reader)(descriptor, ready.set)
        try:
            await asyncio.wait((waiting, self._ended), return_when=asyncio.FIRST_COMPLETED)
        finally:
            waiting.cancel()
            for descriptor in descriptors:
                (loop.remove_writer if writing else loop.remove_reader)(descriptor)


@cache
def _has_ambient_capabilities() -> bool:
    """Dropping one takes a fork, which is slower than the usual way to start a process."""
    status = Path("/proc/self/status")
    return status.exists() and bool(re.search(r"CapAmb:\s*0*[1-9a-f]", status.read_text()))


@asynccontextmanager
async def open_session(
    command: Sequence[str], env: dict[str, str], directory: Path, tty: TerminalSize | None
) -> AsyncIterator[ProcessSession]:
    with ExitStack() as parent_fds:
        with ExitStack() as child_fds:
            if tty:
                ends = [os.openpty()]
                termios.tcsetwinsize(ends[0][0], tty[::-1])
                command = [sys.executable, "-ISc", _ON_TERMINAL, *command]
                env = {"TERM": "xterm", **env}
            else:
                ends = [os.pipe()[::-1], os.pipe(), os.pipe()]
            for parent_end, child_end in ends:
                os.set_blocking(parent_end, False)
                parent_fds.callback(os.close, parent_end)
                child_fds.callback(os.close, child_end)
            stdin, stdout, stderr = ends * 3 if tty else ends
            try:
                process = await asyncio.create_subprocess_exec(
                    *command,
                    stdin=stdin[1],
                    stdout=stdout[1],
                    stderr=stderr[1],
                    env=env,
                    cwd=directory,
                    start_new_session=not tty,
                    preexec_fn=drop_port_privilege if _has_ambient_capabilities() else None,
                )
            except (OSError, ValueError) as error:
                reason = getattr(error, "strerror", None) or "it is not a valid command"
                raise StartError(f"{command[0]}: {reason}") from None
        try:
            yield ProcessSession(process, stdin[0], {stderr[0]: STDERR, stdout[0]: STDOUT})
        finally:
            if process.returncode is None:
                for kill in (os.killpg, os.kill):
                    with suppress(OSError):
                        kill(process.pid, signal.SIGKILL)
                await process.wait()
