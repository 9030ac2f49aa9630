"""The data behind `tidelog status`, which is available even when NATS or the gateway is down."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

import click
import msgspec
from nats.js.errors import NotFoundError

from tidelog.local.home.folder import NATS, SUPERVISOR, Home
from tidelog.local.home.logs import log_only_errors
from tidelog.local.programs import nats_server
from tidelog.local.supervision import restarts
from tidelog.services.gateway.status import collect_health
from tidelog.shared.backend import subjects
from tidelog.shared.backend.connection import (
    Connection,
    ConnectionEnded,
    client_tls_context,
    connect,
)
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.backend.jetstream import LOG_STREAM, nats_backend
from tidelog.shared.config import AGENT, ROUTER, SERVICES
from tidelog.shared.runtime.health import Health, ask_health

Status = dict[str, Any]
"""What `tidelog status -o json` prints."""

UNKNOWN = "unknown"

_CONNECT_SECONDS = 1.0
_REACH_SECONDS = 3.0
_START_SECONDS = 60.0
_CRASH_LOOP_RESTARTS = 4


def home_status(home: Home, nats_url: str | None = None) -> Status:
    """Query the services over NATS, and add the supervisor's pids and restart counts."""
    log_only_errors()
    try:
        asking = _ask_agent(home) if home.authority else _ask_services(home, nats_url)
        status = with_nats(asyncio.run(asking))
    except (Unavailable, ConnectionEnded) as error:
        status = status_while_down(NATS, str(error), home.services)
    status["supervisor"] = {"pid": home.pid(SUPERVISOR)}
    restarted = restarts.read(home)
    for name, part in parts(status).items():
        part["pid"] = part["pid"] or home.pid(name)
        if status["supervisor"]["pid"]:
            part["restarts"] = restarted[name].count if name in restarted else 0
        if name in restarted and not part["ready"] and not part["pid"]:
            part["problem"] = f"not running: it {restarted[name].last_exit}"
    return status


def with_nats(surveyed: Status) -> Status:
    """Add NATS's own status to that of the services."""
    answers = surveyed["log"]["position"] is not None
    problem = "" if answers else "not answering"
    return surveyed | {"nats": {"ready": answers, "pid": None, "problem": problem}}


def status_while_down(failed_part: str, problem: str, services: Sequence[str] = SERVICES) -> Status:
    """The status when NATS or the gateway is down, so that no service can be queried."""
    unknown = Health(ready=False, problem=f"{UNKNOWN} while {failed_part} is down")
    status = {
        "log": {"position": None},
        "services": {name: msgspec.to_builtins(unknown) for name in services},
        "nats": {"ready": False, "pid": None, "problem": unknown.problem},
    }
    parts(status)[failed_part]["problem"] = problem
    return status


def parts(status: Status) -> dict[str, dict[str, Any]]:
    return {NATS: status["nats"], **status["services"]}


def not_ready(status: Status) -> dict[str, str]:
    """Each part that is not ready, and why."""
    return {name: part["problem"] for name, part in parts(status).items() if not part["ready"]}


def wait_until_ready(home: Home) -> list[str]:
    """Returns a warning if Services are not served.

    Fails early on a crash loop or an unreadable log. It stops nothing when it fails.
    """
    deadline, restarts_before = time.monotonic() + _START_SECONDS, _restart_count(home)
    furthest = 0
    while problems := _awaited(status := home_status(home)):
        # Extend the deadline while replay progresses: after an upgrade, no snapshot is usable.
        if (read := max(part["position"] or 0 for part in status["services"].values())) > furthest:
            furthest, deadline = read, time.monotonic() + _START_SECONDS
        if not home.pid(SUPERVISOR):
            raise click.ClickException(f"The supervisor has ended. {_where_to_look(home)}")
        if (
            time.monotonic() > deadline
            or _restart_count(home) >= restarts_before + _CRASH_LOOP_RESTARTS
            or any("halted" in service["details"] for service in status["services"].values())
        ):
            if not status["nats"]["ready"] and not home.profile.first_host:
                problems = {NATS: f"{problems[NATS]}. Its log is {nats_server.log_file(home)}"}
            lines = [f"  {name}: {problem}" for name, problem in problems.items()]
            advice = f"{_where_to_look(home)} `tidelog down` stops what is running."
            raise click.ClickException("\n".join(["Tidelog is not ready.", *lines, advice]))
        time.sleep(0.05)
    return [f"Services are not served: {problem}" for problem in not_ready(status).values()]


def _awaited(status: Status) -> dict[str, str]:
    """Only Services need HAProxy, so `up` does not wait for one that is missing."""
    problems = not_ready(status)
    if status["services"].get(ROUTER, {}).get("details", {}).get("haproxy", True) is None:
        problems.pop(ROUTER, None)
    return problems


def _where_to_look(home: Home) -> str:
    return f"A detached Tidelog logs to {home.log_file}."


def _restart_count(home: Home) -> int:
    return max((restart.count for restart in restarts.read(home).values()), default=0)


async def _ask_agent(home: Home) -> Status:
    """The status of a joined host, which uses the first host's NATS."""
    tls, timeout = (
        client_tls_context(home.authority or ""),
        _REACH_SECONDS * len(home.nats_url.split(",")),
    )
    async with connect(home.nats_url, name="status", tls=tls, timeout=timeout) as link:
        backend = await nats_backend(link)
        health = await ask_health(backend.bus, subjects.agent(home.profile.host))
        if health.details.get("machine", home.agent.machine) != home.agent.machine:
            problem = f"another machine has the name {home.profile.host}"
            health = Health(ready=False, problem=problem, details={"halted": True})
        router = await ask_health(backend.bus, subjects.router(home.profile.host))
        services = {AGENT: health, ROUTER: router}
        position = await backend.log.end()
        return {"log": {"position": position}, "services": msgspec.to_builtins(services)}


async def _ask_services(home: Home, nats_url: str | None) -> Status:
    url = home.with_credentials(nats_url)
    async with connect(url, name="status", timeout=_CONNECT_SECONDS) as connection:
        backend = await nats_backend(connection)
        status = await collect_health(backend.bus, backend.log, {AGENT: home.profile.host})
        if connection.client.in_cluster:
            status["nodes"] = await _nodes(connection)
        return status


async def _nodes(connection: Connection) -> dict[str, Any]:
    """For each node, the streams that it leads, is current on (`holds`), and lags on (`lacks`)."""
    nodes: dict[str, Any] = {}
    # Listing the streams themselves would wait for any node that is down.
    listing = await connection.call(
        lambda: connection.client.request("$JS.API.STREAM.NAMES", timeout=connection.timeout)
    )
    for name in msgspec.json.decode(listing.data).get("streams") or [LOG_STREAM]:
        if "tidelog" not in name.lower():
            continue
        try:
            group = (await connection.stream_info(name)).cluster
        except NotFoundError:
            raise Unavailable("the cluster has not made its streams yet") from None
        assert group
        current = {peer.name: peer.current for peer in group.replicas or ()}
        for node, is_current in ({group.leader: True} | current).items():
            if node:
                found = nodes.setdefault(node, {"leads": [], "holds": [], "lacks": []})
                found["holds" if is_current else "lacks"].append(name)
                if node == group.leader:
                    found["leads"].append(name)
    return dict(sorted(nodes.items()))
