"""All that the gateway knows."""

import asyncio
from http import HTTPStatus

from tidelog.services.gateway.http.errors import BadRequest, Problem
from tidelog.services.gateway.http.sessions import Sessions
from tidelog.services.gateway.views.dashboard.timeline import Stretches
from tidelog.services.replay.history import History
from tidelog.services.replay.past import Moment, Past
from tidelog.services.replay.when import When, parse_when
from tidelog.shared.backend.interface import Backend, Unavailable
from tidelog.shared.config import GatewayConfig
from tidelog.shared.model.world import World
from tidelog.shared.runtime.replica import Replica

PATIENCE_SECONDS = 3.0
"""Long enough to ride out a restart of NATS, and short enough for someone who is waiting."""

_RETRY_SECONDS = 0.1


class State:
    what_if_seconds: float = 600
    """The longest that one may take."""

    def __init__(self, backend: Backend, config: GatewayConfig) -> None:
        self.backend = backend
        self.config = config
        self.replica = Replica(backend.log)
        self.history = History(self.replica.world)
        self.past = Past(backend)
        self.stretches = Stretches(backend)
        self.sessions = Sessions(config.token, backend.clock)
        self.what_ifs: set[asyncio.Task[object]] = set()
        self.problem = "catching up with the log"
        """Why the gateway is not ready."""

    async def world(self) -> World:
        """The world with every write that came before this call."""
        problem = "NATS is not answering"
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                while True:
                    try:
                        end = await self.backend.log.end()
                        break
                    except Unavailable as error:
                        problem = str(error)
                        await asyncio.sleep(_RETRY_SECONDS)
            problem = "the gateway is still reading the log from NATS. Try again in a moment"
            if self.replica.world.position < end:
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await self.replica.reach(end)
        except TimeoutError:
            raise Problem(HTTPStatus.SERVICE_UNAVAILABLE, f"{problem}.") from None
        return self.replica.world

    async def present(self) -> Moment:
        return Moment(await self.world(), self.history, self.backend.clock())

    async def moment(self, at: str) -> Moment:
        """The one that a user names, or else the present."""
        return await (self.past.at(self.when(at)) if at not in {"", "now"} else self.present())

    def is_live(self, at: str) -> bool:
        """Whether that moment is one that the running services can be asked about."""
        return at in {"", "now"}

    def when(self, text: str) -> When:
        try:
            return parse_when(text, self.backend.clock())
        except ValueError as error:
            raise BadRequest(f"{error}.") from None
