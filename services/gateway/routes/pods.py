"""`logs` and `exec`. Each HTTP request becomes one request to the agent on the pod's host."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import Annotated, TypedDict

from msgspec import Meta, Struct

from tidelog.services.gateway.http.errors import ApiError, BadRequest, NotFound
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.views.kinds import job
from tidelog.services.gateway.views.kinds.pod import summary, unscheduled
from tidelog.services.gateway.views.selection import Query, Selection, select, terms
from tidelog.shared.backend.interface import NoResponder
from tidelog.shared.messages import pod_access
from tidelog.shared.model.base import Resource
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log import codec
from tidelog.shared.model.workloads.cron_job import CronJob
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.workloads.job import Job
from tidelog.shared.model.world import World

_ANSWER_SECONDS = 5
_WRITE_SECONDS = 3600
"""A write blocks until the command has read the input, which can take a long time."""
_decode_reply = codec.decoder(pod_access.Reply)

Wait = Annotated[float, Meta(ge=0, le=10)]
TerminalSize = Annotated[int, Meta(ge=0, lt=2**16)]


class LogsQuery(Query, frozen=True, kw_only=True):
    container: str
    previous: bool = False
    tail: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    cursor: str = ""
    """The cursor of the previous response, to continue from there."""
    wait: Wait = 0
    """How many seconds to wait, if there is nothing new."""
    since: str = ""
    """An age or a time. With no cursor, earlier lines are left out."""
    timestamps: bool = False


class ReadQuery(Query, frozen=True, kw_only=True):
    wait: Wait = 0


class StartBody(Struct, forbid_unknown_fields=True):
    container: str
    command: Annotated[tuple[str, ...], Meta(min_length=1)]
    stdin: bool = False
    tty: tuple[TerminalSize, TerminalSize] | None = None


class WriteBody(Struct, rename="camel", forbid_unknown_fields=True):
    stdin: Annotated[bytes, Meta(max_length=pod_access.MAX_CHUNK_BYTES)] = b""
    close_stdin: bool = False
    resize: tuple[TerminalSize, TerminalSize] | None = None
    kill: bool = False


class PodContainers(TypedDict):
    """`started` has the restart count of each container that has run. `why` explains the rest."""

    name: str
    uid: str
    ready: bool
    containers: list[str]
    initContainers: list[str]
    started: dict[str, int]
    why: str


class Containers(TypedDict):
    items: list[PodContainers]
    kind: str
    gone: bool


async def containers(call: Call, query: Selection) -> Containers:
    """The selected pods, or a workload's pods, with the details that `logs` and `exec` need."""
    world = await call.state.world()
    for term in terms(query):
        if not issubclass(term.kind.resource, Pod | Workload | Job | CronJob):
            raise BadRequest(f"a {term.kind.name} has no pods.")
    gone = call.state.history.gone
    found = select(world, query, gone)
    pods = {pod.uid: pod for resource in found for pod in _pods(world, resource, gone.values())}
    return {
        "items": [_containers_of(world, pod) for pod in pods.values()],
        "kind": terms(query)[0].kind.name,
        "gone": any(_is_over(world, resource) for resource in found),
    }


def _is_over(world: World, resource: Resource) -> bool:
    """Whether it will start no more pods."""
    finished = isinstance(resource, Job) and resource.finished is not None
    return finished or resource.uid not in world.resources


def _pods(world: World, resource: Resource, gone: Iterable[Resource]) -> list[Pod]:
    if isinstance(resource, Job | CronJob):
        return job.pods_of(world, resource, gone)
    if isinstance(resource, Workload):
        return sorted(world.pods_of(resource), key=lambda pod: pod.name)
    return [resource] if isinstance(resource, Pod) else []


def _containers_of(world: World, pod: Pod) -> PodContainers:
    spec = pod.template.spec
    waiting = (status.waiting for status in pod.status.containers.values())
    waits = (f"{each.reason}: {each.message}" for each in waiting if each)
    return {
        "name": pod.name,
        "uid": pod.uid,
        "ready": pod.ready and pod.active and pod.uid in world.resources,
        "containers": [container.name for container in spec.containers],
        "initContainers": [container.name for container in spec.init_containers],
        "started": {
            name: status.restarts
            for name, status in pod.status.containers.items()
            if status.started or status.last_exit
        },
        "why": unscheduled(pod) or next(waits, summary(world, pod)),
    }


async def read_logs(call: Call, query: LogsQuery) -> Annotated[pod_access.Reply, pod_access.Logs]:
    uid = call.request.match_info["uid"]
    since = call.state.when(query.since) if query.since else None
    if isinstance(since, int):
        raise BadRequest("since is an age, such as 10m, or an RFC 3339 time.")
    request = pod_access.ReadLogs(
        uid,
        query.container,
        query.previous,
        query.tail,
        query.cursor,
        query.wait,
        since,
        query.timestamps,
    )
    reply = await _ask_agent(call, request, query.wait)
    if request.needs_times and isinstance(reply, pod_access.Logs) and not reply.timed:
        raise ApiError(HTTPStatus.CONFLICT, "its host keeps no times. Upgrade Tidelog there.")
    return reply


async def start_exec(
    call: Call, body: StartBody
) -> Annotated[pod_access.Reply, pod_access.ExecStarted]:
    uid = call.request.match_info["uid"]
    request = pod_access.StartExec(uid, body.container, body.command, body.stdin, body.tty)
    return await _ask_agent(call, request)


async def read_exec(
    call: Call, query: ReadQuery
) -> Annotated[pod_access.Reply, pod_access.ExecOutput]:
    request = pod_access.ReadExec(call.request.match_info["session"], query.wait)
    return await _ask_agent(call, request, query.wait)


async def write_exec(
    call: Call, body: WriteBody
) -> Annotated[pod_access.Reply, pod_access.ExecOutput]:
    session = call.request.match_info["session"]
    request = pod_access.WriteExec(session, body.stdin, body.close_stdin, body.resize, body.kill)
    return await _ask_agent(call, request, _WRITE_SECONDS)


async def _ask_agent(call: Call, request: pod_access.Request, wait: float = 0) -> pod_access.Reply:
    state, uid = call.state, call.request.match_info["uid"]
    # A pod never changes host, so once it is known, keystrokes need not wait for the log.
    if not (isinstance(known := state.history.known(uid), Pod) and known.host):
        await state.world()
    if not isinstance(pod := state.history.known(uid), Pod):
        raise NotFound("there is no such pod, or it is long gone.")
    if not pod.host:
        raise ApiError(HTTPStatus.CONFLICT, f"{pod.ref} has no host yet: {unscheduled(pod)}.")
    try:
        data = await state.backend.bus.request(
            pod_access.subject(pod.host), codec.encode(request), wait + _ANSWER_SECONDS
        )
    except (NoResponder, TimeoutError) as error:
        trouble = "running" if isinstance(error, NoResponder) else "answering"
        words = f"the agent of {pod.host}, where {pod.ref} is, is not {trouble}."
        raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, words) from None
    reply: pod_access.Reply = _decode_reply(data)
    if isinstance(reply, pod_access.Declined):
        raise ApiError(HTTPStatus.CONFLICT, f"{pod.ref}: {reply.reason}")
    return reply
