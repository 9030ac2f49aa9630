"""What is wrong, now or at a past moment."""

import asyncio
from typing import TypedDict

from tidelog.services.gateway.api_types import Place, Time
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.state import State
from tidelog.services.gateway.views.selection import Query
from tidelog.services.replay.past import Moment
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.config import ALARMS
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.problems.problem import NATS, Problem, Severity, part
from tidelog.shared.rules.problems.listing import open_problems
from tidelog.shared.runtime.health import Health, ask_health

_SAME_OUTAGE_SECONDS = 120
_RESTART_SECONDS = 2.0
"""An outage is not reported until it has lasted longer than a restart."""


class ProblemsQuery(Query, frozen=True, kw_only=True):
    at: str = ""
    """A log position, a time or an age. With none, the present."""


class EventPlace(TypedDict):
    position: int
    index: int


class ListedProblem(TypedDict):
    """`command` is what to try next. `event` is its ProblemStarted, if the log has one."""

    resource: str
    namespace: str
    reason: str
    severity: Severity
    since: Time
    message: str
    command: str
    event: EventPlace | None


class Problems(Place):
    """Worst first, in every namespace."""

    problems: list[ListedProblem]


async def problems(call: Call, query: ProblemsQuery) -> Problems:
    """A token that is confined to a namespace gets its problems, and those of Tidelog itself."""
    found = await problems_at(call.state, query.at)
    found["problems"] = [
        each for each in found["problems"] if _is_shown(call, each["namespace"], each["reason"])
    ]
    return found


async def visible_problems(call: Call, moment: Moment, at: str) -> list[Problem]:
    """The same list, for a route that has already found the moment that `at` names."""
    outage = await _lasting_outage(call.state) if call.state.is_live(at) else None
    found = _outage_first(outage, open_problems(moment.world, moment.now))
    return [each for each in found if _is_shown(call, each.resource.namespace, each.reason)]


def _is_shown(call: Call, namespace: str, reason: str) -> bool:
    return call.caller.sees(namespace) or reason == "PartDown"


async def problems_at(state: State, at: str = "") -> Problems:
    """The alarms service cannot record that it or NATS is down, so that is checked here."""
    outage = await _lasting_outage(state) if state.is_live(at) else None
    if outage:
        world, now = state.replica.world, state.backend.clock()
    else:
        moment = await state.moment(at)
        world, now = moment.world, moment.now
    found = _outage_first(outage, open_problems(world, now))
    return {
        "position": world.position,
        "time": timestamp(now),
        "problems": list(map(_listed, found)),
    }


def problems_by_health(state: State, end: int | None, alarms: Health) -> list[Problem]:
    """The same list, for a caller that has just asked for the log's end and that health."""
    recorded = open_problems(state.replica.world, state.backend.clock())
    return _outage_first(_outage(state, nats_is_up=end is not None, alarms=alarms), recorded)


def _outage_first(outage: Problem | None, recorded: list[Problem]) -> list[Problem]:
    if outage is None:
        return recorded
    return [outage, *(each for each in recorded if each.resource != outage.resource)]


async def _lasting_outage(state: State) -> Problem | None:
    outage = await _probe_outage(state)
    if outage and (left := outage.since + _RESTART_SECONDS - state.backend.clock()) > 0:
        await asyncio.sleep(min(left, _RESTART_SECONDS))
        return await _probe_outage(state)
    return outage


async def _probe_outage(state: State) -> Problem | None:
    try:
        await state.backend.log.end()
        return _outage(state, nats_is_up=True, alarms=await ask_health(state.backend.bus, ALARMS))
    except Unavailable:
        return _outage(state, nats_is_up=False, alarms=Health(ready=False))


def _outage(state: State, *, nats_is_up: bool, alarms: Health) -> Problem | None:
    if nats_is_up and alarms.ready:
        state.outage = None
        return None
    now = state.backend.clock()
    first, last = state.outage or (now, now)
    since = first if now - last < _SAME_OUTAGE_SECONDS else now
    state.outage = (since, now)
    why = f"The alarms service is not ready: {alarms.problem}" if nats_is_up else "NATS is down"
    message = f"{why}. Until it is back, this list is not updated, and nobody is notified."
    subject = part(ALARMS if nats_is_up else NATS)
    return Problem(subject, "PartDown", message, "tidelog status", since)


def _listed(problem: Problem) -> ListedProblem:
    event = problem.started_by
    return {
        "resource": str(problem.resource),
        "namespace": problem.resource.namespace,
        "reason": problem.reason,
        "severity": problem.severity,
        "since": timestamp(problem.since),
        "message": problem.message,
        "command": problem.command,
        "event": {"position": event.position, "index": event.index} if event else None,
    }
