"""What it takes to run a pod's containers. Both drivers pass one contract suite.

A driver decides nothing, and keeps nothing in memory that the next agent would miss. Any call may
be cancelled, or its agent killed, and then be made again.
"""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol, TypeVar

from tidelog.services.agent.launch import Launch
from tidelog.services.agent.store import Home, Run
from tidelog.shared.model.base import Instant
from tidelog.shared.model.compute.pod import Exit

T = TypeVar("T")

STDOUT, STDERR = 1, 2

TerminalSize = tuple[int, int]
"""Columns and rows."""


class Started(NamedTuple):
    time: Instant
    pid: int | None = None
    container_id: str | None = None
    alive: bool = True


class Usage(NamedTuple):
    cores: float
    memory_bytes: int


class StartError(Exception):
    """The run was tried, and is over. Its text is safe to record."""


class Session(Protocol):
    """A further command, running beside a container's own."""

    async def read(self) -> tuple[int, bytes] | None:
        """The next piece of STDOUT or STDERR, until there is no more."""

    async def write(self, data: bytes) -> None: ...

    async def close_stdin(self) -> None: ...

    async def resize(self, size: TerminalSize) -> None: ...

    async def exit_code(self) -> int: ...


class Driver(Protocol):
    async def prepare(self, home: Home) -> None:
        """See that the pod has its address and ports. Raises Blocked."""

    def variables(self, run: Run) -> dict[str, str]:
        """What the driver itself tells the container."""

    async def start(self, run: Run, launch: Launch) -> Started:
        """Start it, unless it has been. Raises Blocked if it was not tried, or StartError."""

    async def find(self, run: Run) -> Started | None:
        """Whether it was ever started. It may have ended since."""

    async def wait(self, run: Run) -> Exit:
        """Return as soon as nothing of it is running."""

    async def terminate(self, run: Run) -> None:
        """Send TERM."""

    async def kill(self, run: Run) -> None: ...

    async def discard(self, run: Run) -> None:
        """Its exit is on record: keep only its log."""

    async def release(self, home: Home) -> None:
        """Nothing runs now: free all but the pod's own data."""

    async def remove(self, home: Home) -> None:
        """Free everything but its logs."""

    async def accepts(self, run: Run, port: int) -> bool:
        """Whether something in the pod takes connections on this containerPort."""

    def execute(
        self,
        run: Run,
        launch: Launch,
        command: Sequence[str],
        *,
        stdin: bool = False,
        tty: TerminalSize | None = None,
    ) -> AbstractAsyncContextManager[Session]:
        """Run a command in the container's surroundings. Raises StartError."""

    async def collect_log(self, run: Run) -> None:
        """Bring the log in the run's folder up to date."""

    async def measure(self) -> dict[Run, Usage]:
        """What each run that is being waited for has used lately."""


async def uninterrupted(work: Awaitable[T]) -> T:
    """Finish even if cancelled, so that whoever cleans up next finds all that was made."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.gather(task, return_exceptions=True)
