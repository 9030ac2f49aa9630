"""The state that all requests share: the log's replica, its history, and sessions."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus

from tidelog.services.gateway.access.caller import Caller
from tidelog.services.gateway.http.errors import ApiError, BadRequest, Unauthorized
from tidelog.services.gateway.http.sessions import Sessions
from tidelog.services.gateway.views.dashboard.timeline import TimelineCache
from tidelog.services.replay.history import History
from tidelog.services.replay.past import Moment, Past
from tidelog.services.replay.when import When, parse_when
from tidelog.shared.backend.interface import Backend, Unavailable
from tidelog.shared.config import GatewayConfig
from tidelog.shared.model.world import World
from tidelog.shared.runtime.replica import Replica

LOG_TIMEOUT_SECONDS = 3.0
"""Long enough for NATS to restart, and short enough for a user who is waiting."""

_RETRY_SECONDS = 0.1


class State:
    what_if_seconds: float = 600
    """The time limit of a what-if simulation."""

    def __init__(self, backend: Backend, config: GatewayConfig) -> None:
        self.backend = backend
        self.config = config
        self.replica = Replica(backend.log)
        self.history = History(self.replica.world)
        self.past = Past(backend)
        self.timelines = TimelineCache(backend)
        self.sessions = Sessions(config.token, backend.clock)
        self.what_ifs: set[asyncio.Task[object]] = set()
        self.not_ready_reason = "catching up with the log"
        """Empty once the gateway is ready."""
        self.outage: tuple[float, float] | None = None
        """When NATS or the alarms service was first and last found to be down."""

    async def world(self) -> World:
        """The current state, including every write that finished before this call."""
        reason = "NATS is not answering"
        try:
            async with asyncio.timeout(LOG_TIMEOUT_SECONDS):
                while True:
                    try:
                        end = await self.backend.log.end()
                        break
                    except Unavailable as error:
                        reason = str(error)
                        await asyncio.sleep(_RETRY_SECONDS)
            reason = "the gateway is still reading the log from NATS. Try again in a moment"
            if self.replica.world.position < end:
                async with asyncio.timeout(LOG_TIMEOUT_SECONDS):
                    await self.replica.reach(end)
        except TimeoutError:
            raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, f"{reason}.") from None
        return self.replica.world

    @property
    def own_ports(self) -> frozenset[int]:
        """The ports on which Tidelog is sent its credentials."""
        config, https = self.config, self.config.https
        return frozenset(filter(None, (config.port, config.nats_port, https.port if https else 0)))

    def require_valid(self, caller: Caller) -> None:
        if (token := caller.token) is None:
            return
        if token.uid not in self.replica.world.resources:
            raise Unauthorized(f"{caller} has been revoked. Ask an admin for another.")
        if token.spec.has_expired(self.backend.clock()):
            raise _expired(caller)

    @asynccontextmanager
    async def while_valid(self, caller: Caller) -> AsyncIterator[None]:
        """Interrupt the block, with a 401, once the caller's token is revoked or expires."""
        if (token := caller.token) is None:
            yield
            return
        self.require_valid(caller)
        expires = token.spec.expires
        limit = asyncio.timeout(expires and expires - self.backend.clock())

        def on_commit(*_: object) -> None:
            if token.uid not in self.replica.world.resources and not limit.expired():
                limit.reschedule(0)

        try:
            async with limit:
                with self.replica.listening(on_commit):
                    yield
        except TimeoutError:
            if not limit.expired():
                raise
            self.require_valid(caller)
            raise _expired(caller) from None

    async def present(self) -> Moment:
        return Moment(await self.world(), self.history, self.backend.clock())

    async def moment(self, at: str) -> Moment:
        """The state at `at` (a position, a time or an age), or the present if `at` is empty."""
        if at in {"", "now"}:
            return await self.present()
        return await self.past.at(self.when(at))

    def is_live(self, at: str) -> bool:
        """Whether `at` is the present, so that running services can supply live readings."""
        return at in {"", "now"}

    def when(self, text: str) -> When:
        try:
            return parse_when(text, self.backend.clock())
        except ValueError as error:
            raise BadRequest(f"{error}.") from None


def _expired(caller: Caller) -> Unauthorized:
    return Unauthorized(f"{caller} has expired. Ask an admin for another.")
