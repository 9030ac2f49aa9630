"""What a process that runs services does, whoever started it."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Protocol

import structlog

from tidelog.local.home.logs import start_logging
from tidelog.local.supervision.supervisor import STOP_SIGNALS, Supervisor
from tidelog.shared.backend import set_aside, subjects
from tidelog.shared.backend.connection import (
    RETRY_SECONDS,
    Connection,
    ConnectionEnded,
    connect,
    trusting,
)
from tidelog.shared.backend.interface import Backend, Unavailable
from tidelog.shared.backend.jetstream import NatsBackend, nats_backend
from tidelog.shared.config import AGENT, GATEWAY, ROUTER, AgentConfig, GatewayConfig, RouterConfig
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.commit import UPGRADE, Damaged
from tidelog.shared.runtime.health import Health
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import run_together

logger = structlog.get_logger()

_READY_FILE_SECONDS = 1.0
_LAST_WORD_SECONDS = 0.3
_HALTED_SECONDS = 1.0


@dataclass(frozen=True)
class Setup:
    nats_url: str = field(repr=False)
    agent: AgentConfig
    gateway: GatewayConfig
    router: RouterConfig
    ready_file: Path | None = None
    """Touched every second while all is well, so that a health check need not start Python."""
    authority: str | None = None
    """The certificate by which a further host knows the first."""


class Service(Protocol):
    async def run(self) -> None: ...
    def health(self) -> Health: ...


def load(name: str) -> Callable[..., Service]:
    """Import a service, and return its `build`."""
    module = import_module(f"tidelog.services.{name.replace('-', '_')}.service")
    build: Callable[..., Service] = module.build
    return build


def serve(names: Sequence[str], setup: Setup) -> None:
    """Run services until a signal stops them. If one fails, log why and exit with status 1."""
    start_logging()
    structlog.contextvars.bind_contextvars(service=",".join(names))
    try:
        asyncio.run(_until_signalled(names, setup))
    except (ConnectionEnded, OSError) as error:
        logger.error("failed", error=str(error))  # noqa: TRY400 - its surroundings, not our code
        sys.exit(1)
    except Exception:
        logger.exception("failed")
        sys.exit(1)
    logger.info("stopped")


def serve_supervised(names: Sequence[str], setup: Setup) -> None:
    """The same in a child, so that a container, and the pods in it, outlive the services' death."""
    start_logging()
    for name in names:
        load(name)
    with Supervisor() as supervisor:
        supervisor.start(",".join(names), partial(serve, names, setup))
        while supervisor.wait():
            pass


async def _until_signalled(names: Sequence[str], setup: Setup) -> None:
    task = asyncio.create_task(_run_all(names, setup))
    for number in STOP_SIGNALS:
        # Only the first counts: a second would cut short the tidying up.
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: task.cancelling() or task.cancel()
        )
    with suppress(asyncio.CancelledError):
        await task


async def _run_all(names: Sequence[str], setup: Setup) -> None:
    tls = trusting(setup.authority) if setup.authority else None
    async with connect(setup.nats_url, name=",".join(names), tls=tls) as connection:
        await run_together(_run_connected(names, setup, connection), connection.ended())


async def _run_connected(names: Sequence[str], setup: Setup, connection: Connection) -> None:
    backend = await _backend(connection)
    configs: dict[str, list[object]] = {
        AGENT: [setup.agent],
        GATEWAY: [setup.gateway],
        ROUTER: [setup.router],
    }

    def build(name: str) -> Service:
        service = load(name)(backend, *configs.get(name, ()))
        if isinstance(service, Runtime):
            service.details["host"] = setup.agent.host
        return service

    services = {name: build(name) for name in names}

    async def run(name: str) -> None:
        structlog.contextvars.bind_contextvars(service=name)
        host = setup.agent.host
        writer = {AGENT: subjects.agent(host), ROUTER: subjects.router(host)}.get(name, name)
        while True:
            try:
                await services[name].run()
            except Damaged as damage:
                logger.critical("stopped, and will not skip a commit", error=_advised(damage))
                del services[name]
                await _halt(damage, writer, backend)
            logger.info("reading the log again, as a record has been set aside")
            services[name] = build(name)

    async def show_readiness(file: Path) -> None:
        while True:
            ready = [service for service in services.values() if service.health().ready]
            if len(ready) == len(names) and connection.client.is_connected:
                file.touch()  # noqa: ASYNC240 - quicker than handing it to a thread
            await asyncio.sleep(_READY_FILE_SECONDS)

    readiness = [show_readiness(setup.ready_file)] if setup.ready_file else []
    await run_together(*map(run, names), *readiness)


async def _backend(connection: Connection) -> NatsBackend:
    while True:
        with suppress(Unavailable):
            return await nats_backend(connection)
        await asyncio.sleep(RETRY_SECONDS)


def _advised(damage: Damaged) -> str:
    return str(damage) if UPGRADE in damage.problem else f"{damage}. See `tidelog set-aside`"


async def _halt(damage: Damaged, writer: str, backend: Backend) -> None:
    """A restart would only meet the same commit, so stay and tell `status`, until that changes."""
    health = Health(
        ready=False,
        position=damage.position - 1,
        problem=_advised(damage),
        details={"halted": True},
    )

    async def answer(_: bytes) -> bytes:
        # With no pid it holds no post, and by waiting it lets any copy that works answer first.
        await asyncio.sleep(_LAST_WORD_SECONDS)
        return codec.encode(health)

    async with backend.bus.serve(subjects.health(writer), answer):
        while True:
            await asyncio.sleep(_HALTED_SECONDS)
            with suppress(Unavailable):
                if await set_aside.settles(backend.log, damage.position):
                    return
