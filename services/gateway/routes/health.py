from http import HTTPStatus

from tidelog.services.gateway.call import Call
from tidelog.services.gateway.problems import Problem
from tidelog.services.gateway.status import survey
from tidelog.shared.backend import subjects
from tidelog.shared.config import AGENT
from tidelog.shared.model.hosts import Host


async def healthz(call: Call) -> object:
    """Anyone may ask, so it gives no reason."""
    if call.state.problem:
        raise Problem(HTTPStatus.SERVICE_UNAVAILABLE, "the gateway is not ready yet.")
    return {"ready": True}


async def status(call: Call) -> object:
    """It does not wait for the log, as it is most wanted when that is away."""
    state, local = call.state, call.state.config.local_host
    hosts = sorted(host.name for host in state.replica.world.all(Host) if host.name != local)
    agents = ({AGENT: local} if local else {}) | {subjects.agent(host): host for host in hosts}
    return await survey(state.backend.bus, state.backend.log, agents, state.replica.world.holders)
