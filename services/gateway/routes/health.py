from http import HTTPStatus
from typing import Annotated, TypedDict

import msgspec
from aiohttp import web

from tidelog.services.gateway.http.errors import ApiError
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.prometheus import exposition
from tidelog.services.gateway.routes.problems import problems_by_health
from tidelog.services.gateway.status import collect_health
from tidelog.services.gateway.views.view import Json
from tidelog.shared.backend import subjects
from tidelog.shared.config import AGENT, ALARMS
from tidelog.shared.model.compute.host import Host
from tidelog.shared.runtime.health import Health


class Ready(TypedDict):
    ready: bool


class LogEnd(TypedDict):
    """`position` is null while NATS is unreachable."""

    position: int | None


class Status(TypedDict):
    log: LogEnd
    services: dict[str, Health]


async def healthz(call: Call) -> Ready:
    """Needs no token, so a failure gives no details."""
    if call.state.not_ready_reason:
        raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, "the gateway is not ready yet.")
    return {"ready": True}


async def status(call: Call) -> Annotated[Json, Status]:
    """Does not wait for the log, so it also works while NATS is down."""
    state, local = call.state, call.state.config.local_host
    hosts = sorted(host.name for host in state.replica.world.all(Host) if host.name != local)
    agents = ({AGENT: local} if local else {}) | {subjects.agent(host): host for host in hosts}
    return await collect_health(
        state.backend.bus, state.backend.log, agents, state.replica.world.holders
    )


async def prometheus(call: Call) -> Annotated[web.Response, "text/plain"]:
    found = msgspec.convert(await status(call), Status)
    end, services = found["log"]["position"], found["services"]
    text = exposition(end, services, problems_by_health(call.state, end, services[ALARMS]))
    return web.Response(text=text, headers={"Content-Type": "text/plain; version=0.0.4"})
