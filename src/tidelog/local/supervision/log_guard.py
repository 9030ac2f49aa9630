"""Keeping a process's services from acting on a log that has lost its end."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tidelog.local.home import log_position
from tidelog.shared.backend.connection import RETRY_SECONDS, Connection
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.backend.lost_commits import is_cut_short, record_loss
from tidelog.shared.runtime.runtime import Runtime

_SAVE_SECONDS = 0.25
_FIRST_HOST_SECONDS = 5.0
"""How long a joined host leaves the first host to record a loss, which it may not do itself."""


class LogCutShort(Exception):
    """The services have read commits that the log no longer has, so they must read it again."""


class LogGuard:
    def __init__(self, connection: Connection, file: Path | None, *, joined: bool) -> None:
        self._connection = connection
        self._file = file
        self._joined = joined

    async def check(self, read: int = 0) -> bool:
        """Whether the log is cut short. `read` is how far this process has read it."""
        while True:
            with suppress(Unavailable):
                return await self._check(max(read, log_position.read(self._file)))
            await asyncio.sleep(RETRY_SECONDS)

    async def _check(self, acknowledged: int) -> bool:
        if not self._joined:
            if lost := await record_loss(self._connection, acknowledged):
                log_position.forget(self._file)
        elif lost := acknowledged > 0 and await is_cut_short(self._connection, acknowledged):
            await asyncio.sleep(_FIRST_HOST_SECONDS)
        return lost

    async def watch(self, read: Callable[[], int]) -> None:
        """Check after each reconnect, since NATS may have restarted. Raises LogCutShort."""
        reconnected = asyncio.Event()
        self._connection.on_reconnect.add(reconnected.set)
        try:
            while await reconnected.wait():
                reconnected.clear()
                if await self.check(read()):
                    raise LogCutShort
        finally:
            self._connection.on_reconnect.discard(reconnected.set)

    async def save_position(self, runtime: Runtime) -> None:
        """Keep the file at the position that a service has read, once it has caught up."""
        saved = 0
        while self._file:
            await asyncio.sleep(_SAVE_SECONDS)
            if runtime.is_leader and (position := runtime.world.position) != saved:
                with suppress(OSError):
                    await asyncio.to_thread(log_position.write, self._file, position)
                    saved = position
