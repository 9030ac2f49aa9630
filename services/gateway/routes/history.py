"""The log, recent events, scaling activities, and `why`."""

import re
from contextlib import aclosing, suppress
from difflib import get_close_matches
from typing import Annotated, TypedDict, get_args

from msgspec import Meta
from msgspec.structs import replace

from tidelog.services.gateway.api_types import Event, Items, Lines, Place
from tidelog.services.gateway.autoscaler_queries import with_live_readings
from tidelog.services.gateway.http.errors import BadRequest, NotFound
from tidelog.services.gateway.http.request import Call, Timeout
from tidelog.services.gateway.http.streaming import with_timeout
from tidelog.services.gateway.metric_queries import poll_findings
from tidelog.services.gateway.state import State
from tidelog.services.gateway.views.by_name import find_by_name, is_bare_name
from tidelog.services.gateway.views.selection import (
    Selection,
    SelectionAt,
    Term,
    in_namespace,
    pick,
    select,
    single_term,
    terms,
)
from tidelog.services.gateway.views.view import Json
from tidelog.services.gateway.views.why_not import findings, problem_findings, scalers_of
from tidelog.services.replay.activities import Activity, activities
from tidelog.services.replay.past import Moment
from tidelog.services.replay.records import Reader, Recorded, scan
from tidelog.services.replay.when import When
from tidelog.services.replay.why import chain, effect
from tidelog.shared.config import SERVICES
from tidelog.shared.model.base import EventId, Resource, Uid
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.log.commit import Damaged
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.runtime.replica import Replica

_CURSOR = r"([0-9]{1,18})(?::([0-9]{1,9}))?"
_TYPES: dict[str, str] = {kind.__name__.lower(): kind.__name__ for kind in get_args(AnyEvent)}


class LogQuery(Selection, frozen=True, kw_only=True):
    since: str = ""
    """A log position, a time or an age."""
    until: str = ""
    type: tuple[str, ...] = ()
    service: tuple[str, ...] = ()
    follow: bool = False
    """Keep streaming new events."""
    timeout: Timeout | None = None
    """End the stream after this many seconds."""
    after: Annotated[str, Meta(pattern=f"^{_CURSOR}$")] = "0"
    """To resume: the POSITION:INDEX of the last event seen, or the POSITION of a whole commit."""


class Finding(TypedDict):
    resource: str
    reason: str
    message: str
    obstacle: bool


class Explanation(Place):
    """`chain` runs from the effect back to its first cause. `standing` lists any obstacles."""

    resource: str
    gone: bool
    chain: list[Event]
    standing: list[Finding]


async def why(call: Call, query: SelectionAt) -> Annotated[Json, Explanation]:
    reader = Reader(call.state.backend.log)
    asked = await call.state.moment(query.at)
    if is_bare_name(query):
        anywhere = not call.caller.namespace and "namespace" not in call.request.query
        ref = find_by_name(asked, query.resource[0], query.namespace, anywhere=anywhere)
        call.caller.require_namespace(ref.namespace)
        query = replace(query, resource=(str(ref),), namespace=ref.namespace)
    moment, resource = await _find(call.state, asked, single_term(query))
    gone = resource.uid not in moment.world.resources
    links = await chain(reader, await effect(reader, moment.world, moment.history, resource))
    scalers = scalers_of(moment.world, resource)
    if call.state.is_live(query.at):
        scalers = await with_live_readings(call.state.backend.bus, scalers)
    found = [] if gone else list(findings(moment, resource, scalers))
    if not gone and call.state.is_live(query.at):
        found += await poll_findings(call.state.backend.bus, resource)
    found += problem_findings(asked, resource)
    return {
        "resource": str(resource.ref),
        "gone": gone,
        **asked.as_json(),
        "chain": [link.as_json() for link in links],
        "standing": [finding.as_json() for finding in found],
    }


async def _find(state: State, moment: Moment, term: Term) -> tuple[Moment, Resource]:
    """Find a resource, and a moment that has it. For one deleted long ago, that is in the past."""
    try:
        return moment, pick(moment.world, [term], moment.history.gone)[0]
    except NotFound:
        if then := await state.past.last_with(moment, _name(term), term.matches):
            return then, pick(then.world, [term], then.history.gone)[0]
        raise


def _name(term: Term) -> tuple[str, str, str]:
    return term.kind.name, term.namespace or "", term.name or ""


def _window(state: State, query: LogQuery) -> tuple[When | None, When | None]:
    since, until = (state.when(text) if text else None for text in (query.since, query.until))
    if since is not None and until is not None and type(since) is type(until) and since > until:
        raise BadRequest("`since` comes after `until`. The longer age is the earlier moment.")
    return since, until


async def log(call: Call, query: LogQuery) -> Lines[Annotated[Json, Event]]:
    """With `Accept: text/event-stream`, sends server-sent events and honours Last-Event-ID."""
    state, start = call.state, await _start(call, query)
    since, until = _window(state, query)
    types = {_type(name) for name in query.type}
    if query.selector:
        raise BadRequest("the log cannot be filtered by labels. Name a resource, or a kind.")
    services = {_service(name) for name in query.service}
    wanted = terms(query) if query.resource else []
    after, last, target_uids = start.position - 1, None, set[Uid]()
    if named := [term for term in wanted if term.name]:
        # In a damaged log the lookup fails, but events before the damage can still be read.
        with suppress(Damaged):
            moment = await state.present()
            known = [(await _find(state, moment, term))[1] for term in named]
            # Policies and schedules can share a name, and then only their uids tell them apart.
            target_uids = {each.uid for each in known if query.target and each.spec.name_scope}
            if named == wanted:
                first, last = moment.history.span(map(_name, named))
                after = max(after, first - 1)

    def is_selected(recorded: Recorded) -> bool:
        if services and services.isdisjoint((recorded.service, recorded.service.split(".")[0])):
            return False
        if not wanted:
            namespace = recorded.event.resource.namespace
            return in_namespace(query, call.caller, namespace)
        return any(
            term.matches_ref(ref) and (not target_uids or ref.uid in target_uids)
            for ref in recorded.subjects
            for term in wanted
        )

    async def lines() -> Lines[Json]:
        follow = _to_follow(state) if query.follow else False
        events = scan(
            state.backend.log, since=since, until=until, after=after, last=last, follow=follow
        )
        async with aclosing(events):
            async for recorded in events:
                of_type = not types or recorded.type in types
                if recorded.id >= start and of_type and is_selected(recorded):
                    yield recorded.as_json()

    return lines() if query.timeout is None else with_timeout(query.timeout, lines())


def _to_follow(state: State) -> Replica | bool:
    """The replica, or True for the log itself while the replica lags, as an archive's does."""
    return True if state.not_ready_reason else state.replica


async def _start(call: Call, query: LogQuery) -> EventId:
    cursor = re.fullmatch(_CURSOR, call.request.headers.get("Last-Event-ID") or query.after)
    if not cursor:
        raise BadRequest("resume after POSITION:INDEX, or after POSITION.")
    # This fails for a cursor past the end (as after a restore), so no events are silently missed.
    position = await call.state.past.position(int(cursor[1])) if int(cursor[1]) else 0
    if position and cursor[2]:
        return EventId(position, int(cursor[2]) + 1)
    return EventId(position + 1, 0)


def _service(name: str) -> str:
    if name.partition(".")[0] not in SERVICES:
        raise BadRequest(f"there is no service {name!r}. They are {', '.join(SERVICES)}.")
    return name


def _type(name: str) -> str:
    if known := _TYPES.get(name.lower()):
        return known
    near = get_close_matches(name.lower(), _TYPES, n=1)
    every = ", ".join(sorted(_TYPES.values()))
    hint = f"Did you mean {_TYPES[near[0]]}?" if near else f"The types are {every}."
    raise BadRequest(f"there is no type of event {name!r}. {hint}")


async def events(call: Call, query: SelectionAt) -> Annotated[Json, Items[Event]]:
    """Recent events of the selected resources, or by default of the whole namespace."""
    moment = await call.state.moment(query.at)
    world, history = moment.world, moment.history
    if query.resource:
        subjects = select(world, query, history.gone)
    else:
        subjects = [
            resource
            for resource in (*world.resources.values(), *history.gone.values())
            if in_namespace(query, call.caller, resource.namespace)
        ]
    notes = {note.id: note for subject in subjects for note in history.events(subject.uid)}
    return {"items": [notes[at].as_json() for at in sorted(notes)], **moment.as_json()}


async def group_activities(call: Call, query: SelectionAt) -> Annotated[Json, Items[Activity]]:
    reader = Reader(call.state.backend.log)
    moment = await call.state.moment(query.at)
    groups = select(moment.world, query, moment.history.gone)
    if other := next((each for each in groups if not isinstance(each, Group)), None):
        raise BadRequest(f"{other.ref} is not an AutoScalingGroup or a ReplicaSet.")
    found = [each for group in groups for each in await activities(reader, moment.history, group)]
    return {"items": sorted(found, key=lambda activity: activity.position), **moment.as_json()}
