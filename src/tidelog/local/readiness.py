"""How a Tidelog is doing, even when the parts that would say so are down."""

import asyncio
import logging
import time
from typing import Any

import aiohttp
import click
import msgspec
import structlog

from tidelog.local import nats_server, restarts
from tidelog.local.access import ApiAccess
from tidelog.local.home import NATS, SUPERVISOR, Home
from tidelog.services.gateway.status import survey
from tidelog.shared.backend.connection import ConnectionEnded, connect
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.backend.jetstream import nats_backend
from tidelog.shared.config import AGENT, GATEWAY, SERVICES
from tidelog.shared.runtime.health import Health
from tidelog.shared.runtime.logs import configure_logging

Status = dict[str, Any]
"""What `tidelog status -o json` prints."""

_CONNECT_SECONDS = 1.0
_API_SECONDS = 5.0
_START_SECONDS = 60.0
_HOPELESS_RESTARTS = 4


def home_status(home: Home, nats_url: str | None = None) -> Status:
    status = _own_status(home, home.signed_in(nats_url))
    # Only the gateway knows of further hosts.
    if status["services"][GATEWAY]["ready"]:
        wider = api_status(ApiAccess(home.api_url, home.profile.token))["services"]
        status["services"] |= {n: s for n, s in wider.items() if n.startswith(f"{AGENT}.")}
    return status


def api_status(access: ApiAccess) -> Status:
    try:
        status = asyncio.run(_ask_gateway(access))
    except Unavailable as error:
        status = _nothing_known("unknown without the gateway")
        status["services"][GATEWAY]["problem"] = str(error)
        return status | {"nats": _nats("unknown without the gateway")}
    return status | {"nats": _nats("" if _has_log(status) else "not answering the gateway")}


def not_ready(status: Status) -> dict[str, str]:
    """Each part that is not ready, and why."""
    parts = {NATS: status["nats"], **status["services"]}
    return {name: part["problem"] for name, part in parts.items() if not part["ready"]}


def wait_until_ready(home: Home) -> None:
    """It gives up early if waiting cannot help, and leaves what does run running."""
    deadline, restarts_before = time.monotonic() + _START_SECONDS, _restart_count(home)
    while problems := not_ready(status := _own_status(home, home.nats_url)):
        if not home.pid(SUPERVISOR):
            raise click.ClickException(f"The supervisor has ended. {where_to_look(home)}")
        if (
            time.monotonic() > deadline
            or _restart_count(home) >= restarts_before + _HOPELESS_RESTARTS
            or any("halted" in service["details"] for service in status["services"].values())
        ):
            if not status["nats"]["ready"]:
                problems = {NATS: f"{problems[NATS]}. Its log is {nats_server.log_file(home)}"}
            lines = [f"  {name}: {problem}" for name, problem in problems.items()]
            advice = f"{where_to_look(home)} `tidelog down` stops what is running."
            raise click.ClickException("\n".join(["Tidelog is not ready.", *lines, advice]))
        time.sleep(0.05)


def where_to_look(home: Home) -> str:
    return f"A detached Tidelog logs to {home.log_file}."


def _restart_count(home: Home) -> int:
    return max((restart.count for restart in restarts.read(home).values()), default=0)


def _own_status(home: Home, nats_url: str) -> Status:
    """Ask over NATS, and add what the home knows of the processes that `up` started."""
    if not structlog.is_configured():
        # The connection would log each trouble that the status is about to show.
        configure_logging("text", logging.ERROR)
    try:
        status = asyncio.run(_ask_services(nats_url, home.profile.host))
        status["nats"] = _nats("" if _has_log(status) else "not answering")
    except (Unavailable, ConnectionEnded) as error:
        status = _nothing_known("unknown without NATS") | {"nats": _nats(str(error))}
    status["supervisor"] = {"pid": home.pid(SUPERVISOR)}
    died = restarts.read(home)
    for name, part in {NATS: status["nats"], **status["services"]}.items():
        part["pid"] = part["pid"] or home.pid(name)
        part["restarts"] = died[name].count if name in died else 0
        if name in died and not part["ready"] and not part["pid"]:
            part["problem"] = f"not running: it {died[name].last_exit}"
    return status


async def _ask_services(nats_url: str, host: str) -> Status:
    async with connect(nats_url, name="status", patience=_CONNECT_SECONDS) as connection:
        backend = await nats_backend(connection)
        return await survey(backend.bus, backend.log, {AGENT: host})


async def _ask_gateway(access: ApiAccess) -> Status:
    try:
        async with aiohttp.request(
            "GET",
            f"{access.url}/api/v1/status",
            headers={"Authorization": f"Bearer {access.token}"},
            timeout=aiohttp.ClientTimeout(total=_API_SECONDS),
        ) as response:
            body: Status = await response.json(content_type=None)
            if "services" in body:
                return body
            raise Unavailable(body["detail"])
    except (aiohttp.ClientError, TimeoutError):
        raise Unavailable(f"not answering at {access.url}") from None
    except (ValueError, KeyError, TypeError):
        raise Unavailable(f"what answers at {access.url} is not Tidelog") from None


def _has_log(status: Status) -> bool:
    return status["log"]["position"] is not None


def _nats(problem: str) -> dict[str, Any]:
    return {"ready": not problem, "pid": None, "problem": problem}


def _nothing_known(problem: str) -> Status:
    health = Health(ready=False, problem=problem)
    services = {name: msgspec.to_builtins(health) for name in SERVICES}
    return {"log": {"position": None}, "services": services}
