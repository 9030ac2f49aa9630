"""Follows the log, and serves HTTP."""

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
from tidelog.services.gateway.http.errors import Problem
from tidelog.services.gateway.http.tls import server_context
from tidelog.services.gateway.state import State
from tidelog.services.replay.snapshot_schedule import Keeper
from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Backend, Unavailable
from tidelog.shared.config import GATEWAY, GatewayConfig
from tidelog.shared.model.log import codec
from tidelog.shared.runtime.health import Health
from tidelog.shared.runtime.snapshots import restore
from tidelog.shared.runtime.tasks import run_together

_MAX_URL_BYTES = 2**17
"""A command can name a few thousand pods."""


class Gateway:
    """It writes nothing, so any number of copies can serve at once."""

    def __init__(self, backend: Backend, config: GatewayConfig) -> None:
        self._state = State(backend, config)
        self._logger = structlog.get_logger().bind(service=GATEWAY)

    def health(self) -> Health:
        state = self._state
        return Health(not state.problem, os.getpid(), state.replica.world.position, state.problem)

    async def run(self) -> None:
        state = self._state
        async with listening(state):
            await run_together(self._follow(), self._serve())

    async def _follow(self) -> None:
        """It has the history as well as the world, so it is the one that takes snapshots."""
        backend, replica, history = self._state.backend, self._state.replica, self._state.history
        for bad in await restore(backend, replica.world, history):
            with suppress(Unavailable):
                await backend.snapshots.drop(str(bad))
        keeper = Keeper(backend.snapshots, replica.world, history)
        with replica.listening(history.record):
            await replica.follow(keeper.save_if_due)

    async def _serve(self) -> None:
        state, config = self._state, self._state.config
        async with state.backend.bus.serve(subjects.health(GATEWAY), self._report_health):
            await self._catch_up()
            self._logger.info("ready", address=f"{config.listen}:{config.port}")
            await asyncio.Event().wait()

    async def _catch_up(self) -> None:
        while self._state.problem:
            try:
                await self._state.world()
                self._state.problem = ""
            except Problem as problem:
                self._state.problem = str(problem)

    async def _report_health(self, _: bytes) -> bytes:
        return codec.encode(self.health())


@asynccontextmanager
async def listening(state: State) -> AsyncIterator[int]:
    """Serve the routes. It gives the port."""
    server_logger.addFilter(_is_our_fault)
    runner = web.AppRunner(
        application(state),
        access_log=None,
        auto_decompress=False,  # `Call` does it, once any signature has been checked.
        handler_cancellation=True,
        max_line_size=_MAX_URL_BYTES,
        # Streams never end by themselves, and a client repeats a command that was cut off.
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


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Anyone can send what is not HTTP, and the error would quote it, credentials and all."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def build(backend: Backend, config: GatewayConfig) -> Gateway:
    return Gateway(backend, config)
