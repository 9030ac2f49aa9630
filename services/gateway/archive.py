"""A temporary gateway over a read-only log: an export, or the log of a stopped home.

The CLI starts one for a single command, so offline logs are read by the same routes as live ones.
"""

import secrets
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from math import inf

from tidelog.services.gateway.service import listening
from tidelog.services.gateway.state import State
from tidelog.services.replay.past import Moment, Past
from tidelog.shared.backend.interface import Backend
from tidelog.shared.config import GatewayConfig
from tidelog.shared.model.world import World


class _Archive(State):
    """Replays only as far as a request needs, so history before a damaged commit is readable."""

    what_if_seconds = inf

    def __init__(self, backend: Backend, config: GatewayConfig) -> None:
        super().__init__(backend, config)
        self.past = Past(backend, saves=True)

    def is_live(self, at: str) -> bool:
        return False

    async def world(self) -> World:
        return (await self.present()).world

    async def present(self) -> Moment:
        last = await self.past.at(await self.backend.log.end())
        return Moment(last.world, last.history, self.backend.clock())


@asynccontextmanager
async def serve_archive(
    opening: AbstractAsyncContextManager[Backend],
) -> AsyncIterator[tuple[str, str]]:
    """Yield the gateway's URL, which is on loopback, and its token."""
    config = GatewayConfig(0, secrets.token_hex(24), secrets.token_hex(24))
    async with opening as backend, listening(_Archive(backend, config)) as port:
        yield f"http://{config.listen}:{port}", config.token
