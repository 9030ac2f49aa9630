"""Collects the health of every service, for `tidelog status`."""

import asyncio
from collections.abc import Container
from typing import Any

import msgspec

from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Bus, Log, Unavailable
from tidelog.shared.config import AGENT, ROUTER, SERVICES
from tidelog.shared.runtime.health import Health, ask_health


async def collect_health(
    bus: Bus, log: Log, agents: dict[str, str], known: Container[str] = ()
) -> dict[str, Any]:
    """Ask all services for their health, concurrently. Never raises.

    `agents` maps each agent's display name to its host. A remote host's router is included only if
    it is among the `known` writers of the log.
    """
    writers: dict[str, str] = {}
    for service in SERVICES:
        if service == AGENT:
            writers |= {shown: subjects.agent(host) for shown, host in agents.items()}
        elif service == ROUTER:
            for shown, host in agents.items():
                router = subjects.router(host)
                if shown == AGENT or router in known:
                    writers[ROUTER if shown == AGENT else router] = router
        else:
            writers[service] = service
    end, healths = await asyncio.gather(
        _end(log), asyncio.gather(*(_health(bus, writer) for writer in writers.values()))
    )
    services = dict(zip(writers, healths, strict=True))
    return {"log": {"position": end}, "services": msgspec.to_builtins(services)}


async def _end(log: Log) -> int | None:
    try:
        return await log.end()
    except Unavailable:
        return None


async def _health(bus: Bus, writer: str) -> Health:
    try:
        return await ask_health(bus, writer)
    except Unavailable as error:
        return Health(ready=False, problem=str(error))
