"""The dashboard's routes. Each page is one request, so all of it shows the same point in time.

Metrics are asked for apart, so that a slow reading of their history holds up no page.
"""

from collections import Counter
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from tidelog.services.gateway.autoscaler_queries import with_live_readings
from tidelog.services.gateway.http.errors import BadRequest, NotFound
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.routes.problems import visible_problems
from tidelog.services.gateway.views.dashboard import decisions
from tidelog.services.gateway.views.dashboard.gauges import gauges
from tidelog.services.gateway.views.dashboard.network import Traffic, traffic
from tidelog.services.gateway.views.dashboard.overview import Overview, overview
from tidelog.services.gateway.views.dashboard.policies import policies_as_yaml
from tidelog.services.gateway.views.dashboard.problems import ProblemRow, problem_row
from tidelog.services.gateway.views.dashboard.releases import ReleasesPage, releases_page
from tidelog.services.gateway.views.dashboard.timeline import MAX_COMMITS, Timeline
from tidelog.services.gateway.views.dashboard.workload import WorkloadPage, workload_page
from tidelog.services.gateway.views.selection import (
    DEFAULT_NAMESPACE,
    Query,
    Selection,
    pick,
    single_term,
)
from tidelog.services.gateway.views.why_not import scalers_of
from tidelog.services.replay.past import Moment
from tidelog.services.replay.records import Reader, read_entry
from tidelog.services.replay.why import chain
from tidelog.shared.model.base import EventId, Instant, Target
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.config.stack import Stack
from tidelog.shared.model.kinds import WORKLOAD_KINDS
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.world import World

_RECENT_DECISIONS = 15
_MAX_CRASHES = 300
_SHORTEST_SECONDS = 60


class At(Query, frozen=True, kw_only=True):
    at: str = ""
    """A log position, a time or an age. With none, the present."""


class WorkloadQuery(At, frozen=True, kw_only=True):
    resource: str
    """KIND/NAME."""
    namespace: str = DEFAULT_NAMESPACE


class StackQuery(At, frozen=True, kw_only=True):
    stack: str
    namespace: str = DEFAULT_NAMESPACE


class TimelineQuery(At, frozen=True, kw_only=True):
    since: str = "15m"
    workload: str = ""
    """NAMESPACE/Kind/name. By default, all workloads at a lower resolution."""


class EventQuery(Query, frozen=True, kw_only=True):
    position: Annotated[int, Meta(ge=1, lt=2**62)]
    index: Annotated[int, Meta(ge=0, lt=2**31)] = 0


class Causes(Struct):
    chain: list[decisions.Told]
    """From the event back to its first cause."""


class Policies(Struct):
    yaml: str


async def read_overview(call: Call, query: At) -> Overview:
    moment, reader = await call.state.moment(query.at), Reader(call.state.backend.log)
    recent = await decisions.latest(reader, moment, _RECENT_DECISIONS)
    page = overview(moment, recent, await _problems(call, moment, query))
    return replace(call.caller.visible_rows(page), hosts=page.hosts, problems=page.problems)


async def read_traffic(call: Call, query: At) -> Traffic:
    backend = call.state.backend
    now = backend.clock()
    at = (await _time_and_position(call, query.at, now))[0] if query.at else now
    return call.caller.visible_rows(await traffic(backend.bus, at, now))


async def read_releases(call: Call, query: StackQuery) -> ReleasesPage | None:
    """Null if the stack did not exist at that time."""
    moment = await call.state.moment(query.at)
    problems = await _problems(call, moment, query)
    stack = moment.world.find(Stack, query.namespace, Target("Stack", query.stack))
    return releases_page(moment, stack, problems) if stack else None


async def read_workload(call: Call, query: WorkloadQuery) -> WorkloadPage | None:
    """Null if the workload did not exist at that time, which is normal when rewinding."""
    moment, bus = await call.state.moment(query.at), call.state.backend.bus
    if not (workload := _find_workload(moment.world, query)):
        return None
    lines, scalers = await gauges(bus, moment.world, workload), scalers_of(moment.world, workload)
    if not query.at:
        scalers = await with_live_readings(bus, scalers)
    problems = await _problems(call, moment, query)
    # Look it up again, since the state may have changed during the awaits above.
    workload = _find_workload(moment.world, query)
    return workload_page(moment, workload, scalers, lines, problems) if workload else None


async def read_policies(call: Call, query: WorkloadQuery) -> Policies:
    world = (await call.state.moment(query.at)).world
    workload = _find_workload(world, query)
    return Policies(policies_as_yaml(world, workload) if workload else "")


async def read_timeline(call: Call, query: TimelineQuery) -> Timeline:
    state, log = call.state, call.state.backend.log
    now, end = state.backend.clock(), (await state.world()).position
    began = (await read_entry(log, 1)).commit.now if end else now
    until, last = await _time_and_position(call, query.at, now) if query.at else (now, end)
    since, first = await _time_and_position(call, query.since, now)
    if since > until:
        raise BadRequest("`since` must come before `at`.")
    if last - first > MAX_COMMITS:
        first = last - MAX_COMMITS
        since = (await read_entry(log, first)).commit.now
    since = min(max(since, began), until - _SHORTEST_SECONDS)
    window = await state.timelines.covering(first, last)
    timed_decisions = [
        (time, decision)
        for time, decision in window.decisions(query.workload, since, until)
        if call.caller.sees(decision.resource.namespace)
    ]
    parts, names = (600, [query.workload]) if query.workload else (30, window.workloads)
    names = [name for name in names if call.caller.sees(name.partition("/")[0])]
    activity = Counter(
        min(119, int(120 * (time - since) / (until - since))) for time, _ in timed_decisions
    )
    return Timeline(
        end=end,
        now=timestamp(now, "milliseconds"),
        since=timestamp(since, "milliseconds"),
        until=timestamp(until, "milliseconds"),
        sizes={name: window.sizes(name, since, until, parts) for name in names},
        decisions=[
            decision for _, decision in timed_decisions[-(1000 if query.workload else 200) :]
        ],
        crashes=[
            crash
            for crash in window.crashes(query.workload, since, until)[-_MAX_CRASHES:]
            if call.caller.sees(crash.resource.namespace)
        ],
        activity=[activity[part] for part in range(120)],
    )


async def read_causes(call: Call, query: EventQuery) -> Causes:
    world, reader = await call.state.world(), Reader(call.state.backend.log)
    if query.position > world.position or query.index >= len(await reader.events(query.position)):
        raise NotFound(f"there is no event {query.index} at position {query.position}.")
    links = await chain(reader, EventId(query.position, query.index))
    call.caller.require_namespace(links[0].event.resource.namespace)
    return Causes([decisions.describe_event(world, link) for link in links])


async def _problems(call: Call, moment: Moment, query: At) -> list[ProblemRow]:
    found = await visible_problems(call, moment, query.at)
    return [problem_row(moment.world, each) for each in found]


def _find_workload(world: World, query: WorkloadQuery) -> Group | Deployment | None:
    selection = Selection(resource=(query.resource,), namespace=query.namespace)
    found = pick(world, [single_term(selection, *WORKLOAD_KINDS)], ignore_not_found=True)
    return next((each for each in found if isinstance(each, Group | Deployment)), None)


async def _time_and_position(call: Call, text: str, now: Instant) -> tuple[Instant, int]:
    """Resolve a position, a time or an age to both a time and a log position."""
    when = call.state.when(text)
    position = await call.state.past.position(when)
    if isinstance(when, float):
        return min(when, now), position
    if not position:
        return 0, 0
    entry = await read_entry(call.state.backend.log, position)
    return entry.commit.now, position
