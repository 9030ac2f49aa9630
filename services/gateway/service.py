"""The gateway service: it follows the log, and serves HTTP and HTTPS."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.log import server_logger

from tidelog.services.gateway.http.app import application
from tidelog.services.gateway.http.errors import ApiError
from tidelog.services.gateway.http.tls import server_context
from tidelog.services.gateway.state import State
from tidelog.services.replay.snapshot_schedule import SnapshotScheduler
from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Backend, Unavailable
from tidelog.shared.config import GATEWAY, GatewayConfig
from tidelog.shared.model.log import codec
from tidelog.shared.runtime.health import Health
from tidelog.shared.runtime.snapshots import restore
from tidelog.shared.runtime.tasks import run_together

_MAX_URL_BYTES = 2**17
"""Large enough for a command that names a few thousand pods."""


class Gateway:
    """The gateway never appends to the log, so any number of copies can run at once."""

    def __init__(self, backend: Backend, config: GatewayConfig) -> None:
        self._state = State(backend, config)
        self._logger = structlog.get_logger().bind(service=GATEWAY)

    def health(self) -> Health:
        state = self._state
        return Health(
            not state.not_ready_reason,
            os.getpid(),
            state.replica.world.position,
            state.not_ready_reason,
        )

    async def run(self) -> None:
        state = self._state
        async with listening(state):
            await run_together(self._follow(), self._serve())

    async def _follow(self) -> None:
        """Follow the log and save snapshots. Only the gateway has both state and history index."""
        backend, replica, history = self._state.backend, self._state.replica, self._state.history
        for bad in await restore(backend, replica.world, history):
            with suppress(Unavailable):
                await backend.snapshots.drop(str(bad))
        scheduler = SnapshotScheduler(backend.snapshots, replica.world, history)
        with replica.listening(history.record):
            await replica.follow(scheduler.save_if_due)

    async def _serve(self) -> None:
        state, config = self._state, self._state.config
        async with state.backend.bus.serve(subjects.health(GATEWAY), self._report_health):
            await self._catch_up()
            self._logger.info("ready", address=f"{config.listen}:{config.port}")
            await asyncio.Event().wait()

    async def _catch_up(self) -> None:
        while self._state.not_ready_reason:
            try:
                await self._state.world()
                self._state.not_ready_reason = ""
            except ApiError as error:
                self._state.not_ready_reason = str(error)

    async def _report_health(self, _: bytes) -> bytes:
        return codec.encode(self.health())


@asynccontextmanager
async def listening(state: State) -> AsyncIterator[int]:
    """Serve the routes, and yield the HTTP port."""
    server_logger.addFilter(_is_server_error)
    runner = web.AppRunner(
        application(state),
        access_log=None,
        auto_decompress=False,  # `Call` decompresses, after any signature is checked.
        handler_cancellation=True,
        max_line_size=_MAX_URL_BYTES,
        # Don't wait long: streams never finish, and clients retry interrupted commands.
        shutdown_timeout=0.05,
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, state.config.listen, state.config.port).start()
        port = runner.addresses[0][1]
        if https := state.config.https:
            tls = server_context(https)
            await web.TCPSite(runner, https.address, https.port, ssl_context=tls).start()
        yield port
    finally:
        await runner.cleanup()


def _is_server_error(record: logging.LogRecord) -> bool:
    """Drop log records about malformed HTTP, which would quote the request's credentials."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def build(backend: Backend, config: GatewayConfig) -> Gateway:
    return Gateway(backend, config)
