"""The main function of a process that runs services, under `tidelog up` or `tidelog run`."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Protocol

import structlog

from tidelog.local.home.logs import start_logging
from tidelog.local.supervision.log_guard import LogCutShort, LogGuard
from tidelog.local.supervision.supervisor import STOP_SIGNALS, Supervisor
from tidelog.local.supervision.watchdog import Heartbeat, watch_this_process
from tidelog.shared.backend import set_aside, subjects
from tidelog.shared.backend.connection import (
    RETRY_SECONDS,
    Connection,
    ConnectionEnded,
    client_tls_context,
    connect,
)
from tidelog.shared.backend.interface import Backend, Unavailable
from tidelog.shared.backend.jetstream import NatsBackend, nats_backend
from tidelog.shared.config import AGENT, GATEWAY, ROUTER, AgentConfig, GatewayConfig, RouterConfig
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.commit import UPGRADE, Damaged
from tidelog.shared.runtime.health import Health
from tidelog.shared.runtime.liveness import send_heartbeats
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import run_together

logger = structlog.get_logger()

_READY_FILE_SECONDS = 1.0
_HALTED_REPLY_DELAY_SECONDS = 0.3
_HALTED_POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Setup:
    nats_url: str = field(repr=False)
    agent: AgentConfig
    gateway: GatewayConfig
    router: RouterConfig
    ready_file: Path | None = None
    """Touched every second while ready, so that a health check need not start Python."""
    authority: str | None = None
    """On a joined host, the CA certificate that verifies the first host."""
    position_file: Path | None = None
    """Where the position that the log has reached is kept, if the log is this home's."""


class Service(Protocol):
    async def run(self) -> None: ...
    def health(self) -> Health: ...


def load(name: str) -> Callable[..., Service]:
    """Import a service, and return its `build`."""
    module = import_module(f"tidelog.services.{name.replace('-', '_')}.service")
    build: Callable[..., Service] = module.build
    return build


def serve(names: Sequence[str], setup: Setup, heartbeat: Heartbeat) -> None:
    """Run services until a signal stops them. If one fails, log why and exit with status 1."""
    start_logging()
    structlog.contextvars.bind_contextvars(service=",".join(names))
    try:
        for name in names:
            load(name)
        asyncio.run(_until_signalled(names, setup, heartbeat))
    except (ConnectionEnded, OSError) as error:
        logger.error("failed", error=str(error))  # noqa: TRY400 - not a bug, so no traceback
        sys.exit(1)
    except Exception:
        logger.exception("failed")
        sys.exit(1)
    logger.info("stopped")


def serve_watched(names: Sequence[str], setup: Setup) -> None:
    """Run `serve` in this process, which is killed if it hangs."""
    heartbeat = Heartbeat()
    watch_this_process(",".join(names), heartbeat.probe)
    serve(names, setup, heartbeat)


def serve_supervised(names: Sequence[str], setup: Setup) -> None:
    """Run `serve` in a restarted child, so that a crash does not end the container and its pods."""
    start_logging()
    for name in names:
        load(name)
    with Supervisor() as supervisor:
        heartbeat = Heartbeat()
        supervisor.start(",".join(names), partial(serve, names, setup, heartbeat), heartbeat.probe)
        while supervisor.wait():
            pass


async def _until_signalled(names: Sequence[str], setup: Setup, heartbeat: Heartbeat) -> None:
    task = asyncio.create_task(
        run_together(_run_all(names, setup), send_heartbeats(heartbeat.beat))
    )

    def stop() -> None:
        # Ignore a second signal, which would interrupt the cleanup.
        if not task.cancelling():
            task.cancel()

    for number in STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, stop)
    with suppress(asyncio.CancelledError):
        await task


async def _run_all(names: Sequence[str], setup: Setup) -> None:
    tls = client_tls_context(setup.authority) if setup.authority else None
    async with connect(setup.nats_url, name=",".join(names), tls=tls) as connection:
        await run_together(_run_connected(names, setup, connection), connection.ended())


async def _run_connected(names: Sequence[str], setup: Setup, connection: Connection) -> None:
    guard = LogGuard(connection, setup.position_file, joined=setup.authority is not None)
    while True:
        backend = await _wait_for_backend(connection)
        await guard.check()
        with suppress(LogCutShort):
            await _run_services(names, setup, backend, guard)
        logger.warning("reading the log again, as commits are gone from its end")


async def _run_services(
    names: Sequence[str], setup: Setup, backend: NatsBackend, guard: LogGuard
) -> None:
    configs: dict[str, list[object]] = {
        AGENT: [replace(setup.agent, router=setup.router)],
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
                await _run_service(name, services[name], guard)
            except Damaged as damage:
                logger.critical("stopped, and will not skip a commit", error=_with_advice(damage))
                del services[name]
                await _halt(damage, writer, backend)
            logger.info("reading the log again, as a record has been set aside")
            services[name] = build(name)

    async def touch_while_ready(file: Path) -> None:
        while True:
            ready = [service for service in services.values() if service.health().ready]
            if len(ready) == len(names) and backend.connection.client.is_connected:
                file.touch()  # noqa: ASYNC240 - quicker than handing it to a thread
            await asyncio.sleep(_READY_FILE_SECONDS)

    def furthest_read() -> int:
        return max((service.health().position for service in services.values()), default=0)

    readiness = [touch_while_ready(setup.ready_file)] if setup.ready_file else []
    await run_together(*map(run, names), guard.watch(furthest_read), *readiness)


async def _run_service(name: str, service: Service, guard: LogGuard) -> None:
    jobs = [service.run()]
    # A home has one agent, so its file has one writer.
    if name == AGENT and isinstance(service, Runtime):
        jobs.append(guard.save_position(service))
    await run_together(*jobs)


async def _wait_for_backend(connection: Connection) -> NatsBackend:
    while True:
        with suppress(Unavailable):
            return await nats_backend(connection)
        await asyncio.sleep(RETRY_SECONDS)


def _with_advice(damage: Damaged) -> str:
    return str(damage) if UPGRADE in damage.problem else f"{damage}. See `tidelog set-aside`"


async def _halt(damage: Damaged, writer: str, backend: Backend) -> None:
    """Report the unreadable commit to `status` until it is set aside. A restart would not help."""
    health = Health(
        ready=False,
        position=damage.position - 1,
        problem=_with_advice(damage),
        details={"halted": True},
    )

    async def answer(_: bytes) -> bytes:
        # The reply has no pid, so a standby does not take this instance for a live leader. It is
        # delayed so that a healthy instance, if there is one, answers first.
        await asyncio.sleep(_HALTED_REPLY_DELAY_SECONDS)
        return codec.encode(health)

    async with backend.bus.serve(subjects.health(writer), answer):
        while True:
            await asyncio.sleep(_HALTED_POLL_SECONDS)
            with suppress(Unavailable):
                if await set_aside.is_resolved(backend.log, damage.position):
                    return
