from http import HTTPStatus
from typing import Annotated, TypedDict

import msgspec
from aiohttp import web

from tidelog.services.gateway.http.errors import Problem
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.prometheus import exposition
from tidelog.services.gateway.status import survey
from tidelog.services.gateway.views.view import Json
from tidelog.shared.backend import subjects
from tidelog.shared.config import AGENT
from tidelog.shared.model.compute.host import Host
from tidelog.shared.runtime.health import Health


class Ready(TypedDict):
    ready: bool


class LogEnd(TypedDict):
    """Null while NATS is away."""

    position: int | None


class Status(TypedDict):
    log: LogEnd
    services: dict[str, Health]


async def healthz(call: Call) -> Ready:
    """Anyone may ask, so it gives no reason."""
    if call.state.problem:
        raise Problem(HTTPStatus.SERVICE_UNAVAILABLE, "the gateway is not ready yet.")
    return {"ready": True}


async def status(call: Call) -> Annotated[Json, Status]:
    """It does not wait for the log, as it is most wanted when that is away."""
    state, local = call.state, call.state.config.local_host
    hosts = sorted(host.name for host in state.replica.world.all(Host) if host.name != local)
    agents = ({AGENT: local} if local else {}) | {subjects.agent(host): host for host in hosts}
    return await survey(state.backend.bus, state.backend.log, agents, state.replica.world.holders)


async def prometheus(call: Call) -> Annotated[web.Response, "text/plain"]:
    found = msgspec.convert(await status(call), Status)
    text = exposition(found["log"]["position"], found["services"])
    return web.Response(text=text, headers={"Content-Type": "text/plain; version=0.0.4"})
