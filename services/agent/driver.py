"""The interface between the agent and a container runtime, like Kubernetes' CRI.

The Docker and process drivers pass the same contract tests. A driver makes no decisions, and keeps
no state in memory that the next agent would need. Every call must be safe to repeat after it was
cancelled or the agent was killed.
"""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol, TypeVar

from tidelog.services.agent.launch import LaunchSpec
from tidelog.services.agent.store import Attempt, PodDirectory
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
    """The attempt failed to start. The message contains no secret, so it can be recorded."""


class Session(Protocol):
    """An exec session: an extra command that runs in a container."""

    async def read(self) -> tuple[int, bytes] | None:
        """The next chunk of output with its stream (STDOUT or STDERR), or None at the end."""

    async def write(self, data: bytes) -> None: ...

    async def close_stdin(self) -> None: ...

    async def resize(self, size: TerminalSize) -> None: ...

    async def exit_code(self) -> int: ...


class Driver(Protocol):
    async def prepare(self, pod_dir: PodDirectory) -> None:
        """Make sure that the pod has its address and ports. Raises StartBlocked."""

    async def pod_ip(self, pod_dir: PodDirectory) -> str:
        """An address that the pod can listen on, for `status.podIP`. Raises StartBlocked."""

    def variables(self, attempt: Attempt) -> dict[str, str]:
        """The environment variables that the driver sets, such as PORT."""

    async def start(self, attempt: Attempt, launch: LaunchSpec) -> Started:
        """Start the attempt, unless it has already been started.

        Raises StartBlocked if it could not be tried yet, and StartError if it was tried and failed.
        """

    async def find(self, attempt: Attempt) -> Started | None:
        """The attempt's start, or None if it never started. It may have exited since."""

    async def wait(self, attempt: Attempt) -> Exit:
        """Wait until all of the attempt's processes have exited."""

    async def terminate(self, attempt: Attempt) -> None:
        """Send SIGTERM."""

    async def kill(self, attempt: Attempt) -> None: ...

    async def discard(self, attempt: Attempt) -> None:
        """Clean up after an attempt whose exit has been recorded. Its log is kept."""

    async def release(self, pod_dir: PodDirectory) -> None:
        """Free the resources of a pod with no running container, but keep its data volumes."""

    async def remove(self, pod_dir: PodDirectory) -> None:
        """Remove everything of the pod except its logs."""

    async def accepts(self, attempt: Attempt, port: int) -> bool:
        """Whether something in the pod takes connections on this containerPort."""

    def execute(
        self,
        attempt: Attempt,
        launch: LaunchSpec,
        command: Sequence[str],
        *,
        stdin: bool = False,
        tty: TerminalSize | None = None,
    ) -> AbstractAsyncContextManager[Session]:
        """Run a command in the container's environment. Raises StartError."""

    async def collect_log(self, attempt: Attempt) -> None:
        """Bring the log in the attempt's directory up to date."""

    async def measure(self) -> dict[Attempt, Usage]:
        """The recent CPU and memory usage of each attempt that has a `wait` in progress."""


async def uninterrupted(work: Awaitable[T]) -> T:
    """Finish the work even if cancelled, so that a later cleanup finds all that it created."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.gather(task, return_exceptions=True)
