"""`top`. Each host's agent is asked for its latest measurements."""

import asyncio
from typing import NotRequired, TypedDict

from tidelog.services.gateway.http.errors import BadRequest
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.views.selection import Selection, select, terms
from tidelog.shared.backend.interface import Bus, NoResponder
from tidelog.shared.messages import pod_access
from tidelog.shared.messages.pod_access import HostUsage, Used
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log import codec

_ANSWER_SECONDS = 3
_decode_reply = codec.decoder(pod_access.Reply)


class Reading(TypedDict):
    """A pod has `containers`, and a host a `capacity`."""

    name: str
    namespace: str
    usage: Used
    containers: NotRequired[dict[str, Used]]
    capacity: NotRequired[Used]


class Readings(TypedDict):
    """A pod that is not running is left out. So is all of a host that `warnings` names."""

    items: list[Reading]
    warnings: list[str]


async def usage(call: Call, query: Selection) -> Readings:
    if any(term.kind.name not in {"Pod", "Host"} for term in terms(query)):
        raise BadRequest("only pods and hosts are measured.")
    found = select(await call.state.world(), query)
    placed = [(each, each.host if isinstance(each, Pod) else each.name) for each in found]
    hosts = sorted({host for _, host in placed if host})
    replies = await asyncio.gather(*(_ask(call.state.backend.bus, host) for host in hosts))
    by_host = dict(zip(hosts, replies, strict=True))
    items: list[Reading] = []
    for resource, host in placed:
        if not isinstance(reply := by_host.get(host or ""), HostUsage):
            continue
        item = Reading(name=resource.name, namespace=resource.namespace, usage=reply.used)
        if not isinstance(resource, Pod):
            items.append(item | {"capacity": reply.capacity})
        elif containers := reply.pods.get(resource.uid):
            parts = containers.values()
            total = Used(sum(p.cores for p in parts), sum(p.memory_bytes for p in parts))
            items.append(item | {"usage": total, "containers": containers})
    return {"items": items, "warnings": [each for each in replies if isinstance(each, str)]}


async def _ask(bus: Bus, host: str) -> HostUsage | str:
    request = codec.encode(pod_access.ReadUsage())
    try:
        reply = _decode_reply(await bus.request(pod_access.subject(host), request, _ANSWER_SECONDS))
    except (NoResponder, TimeoutError):
        return f"the agent of {host} is not answering."
    return reply if isinstance(reply, HostUsage) else f"upgrade Tidelog on {host} to measure it."
