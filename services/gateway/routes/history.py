"""Reading what happened."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from difflib import get_close_matches
from typing import Annotated, get_args

from msgspec import Meta

from tidelog.services.gateway.call import Call
from tidelog.services.gateway.problems import BadRequest, NotFound
from tidelog.services.gateway.state import State
from tidelog.services.gateway.views.pods import Json
from tidelog.services.gateway.views.selection import (
    Selection,
    Wanted,
    one_term,
    pick,
    select,
    terms,
)
from tidelog.services.replay.activities import activities
from tidelog.services.replay.records import Reader, Recorded, scan
from tidelog.services.replay.when import When, parse_when
from tidelog.services.replay.why import chain, effect, find_end
from tidelog.shared.model.base import Resource
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.kinds import known_by
from tidelog.shared.model.workloads import Group

_TYPES: dict[str, str] = {kind.__name__.lower(): kind.__name__ for kind in get_args(AnyEvent)}


class LogQuery(Selection, frozen=True, kw_only=True):
    since: str = ""
    until: str = ""
    type: tuple[str, ...] = ()
    follow: bool = False
    after: Annotated[int, Meta(ge=0, lt=2**62)] = 0
    """To resume: only the commits after this position."""


async def why(call: Call) -> object:
    state, reader = call.state, Reader(call.state.backend.log)
    found = await _find(state, one_term(call.query(Selection)))
    if isinstance(found, Recorded):
        ref, start = found.event.resource, found.id
    else:
        ref, start = found.ref, await effect(reader, state.replica.world, state.history, found)
    gone = ref.uid not in state.replica.world.resources
    links = await chain(reader, start)
    return {"resource": str(ref), "gone": gone, "chain": [link.as_json() for link in links]}


async def _find(state: State, term: Wanted) -> Resource | Recorded:
    """The resource or, if it is long gone, the event that ended it."""
    try:
        return pick(await state.world(), [term], state.history.gone)[0]
    except NotFound:
        if end := await find_end(state.backend.log, term.names):
            return end
        raise


async def log(call: Call) -> object:
    query, state = call.query(LogQuery), call.state
    since, until = (_when(text, state.backend.clock()) for text in (query.since, query.until))
    types = {_type(name) for name in query.type}
    if query.selector:
        raise BadRequest("the log cannot be filtered by labels. Name a resource, or a kind.")
    wanted = terms(query) if query.resource else []
    world, named = await state.world(), [term for term in wanted if term.name]
    known = pick(world, named, state.history.gone, ignore_not_found=True)
    forgotten = [term for term in named if not any(map(term.matches, known))]
    # Policies and schedules can share a name, and then only their uids tell them apart.
    meant = {each.uid for each in known if query.target and known_by(each.spec)}

    def concerns(recorded: Recorded) -> bool:
        if not wanted:
            namespace = recorded.event.resource.namespace
            return query.all_namespaces or namespace in {query.namespace, ""}
        return any(
            term.names(ref) and (not meant or ref.uid in meant)
            for ref in recorded.subjects
            for term in wanted
        )

    async def lines() -> AsyncGenerator[Json, None]:
        # It takes a search to tell these from misspellings, so it is done under the heartbeat.
        for term in forgotten:
            await _find(state, term)
        events = scan(
            state.backend.log, since=since, until=until, after=query.after, follow=query.follow
        )
        async with aclosing(events):
            async for recorded in events:
                if (not types or recorded.type in types) and concerns(recorded):
                    yield recorded.as_json()

    return await call.stream(lines())


def _when(text: str, now: float) -> When | None:
    try:
        return parse_when(text, now) if text else None
    except ValueError as error:
        raise BadRequest(f"{error}.") from None


def _type(name: str) -> str:
    if known := _TYPES.get(name.lower()):
        return known
    near = get_close_matches(name.lower(), _TYPES, n=1)
    every = ", ".join(sorted(_TYPES.values()))
    hint = f"Did you mean {_TYPES[near[0]]}?" if near else f"The types are {every}."
    raise BadRequest(f"there is no type of event {name!r}. {hint}")


async def events(call: Call) -> object:
    """The recent ones, from the index. With no resource, those of the whole namespace."""
    query, history = call.query(Selection), call.state.history
    world = await call.state.world()
    if query.resource:
        subjects = select(world, query, history.gone)
    else:
        subjects = [
            resource
            for resource in (*world.resources.values(), *history.gone.values())
            if query.all_namespaces or resource.namespace in {query.namespace, ""}
        ]
    notes = {note.id: note for subject in subjects for note in history.events(subject.uid)}
    return {"items": [notes[at].as_json() for at in sorted(notes)], "position": world.position}


async def group_activities(call: Call) -> object:
    state, reader = call.state, Reader(call.state.backend.log)
    groups = select(await state.world(), call.query(Selection), state.history.gone)
    if stray := next((each for each in groups if not isinstance(each, Group)), None):
        raise BadRequest(f"{stray.ref} is not an AutoScalingGroup or a ReplicaSet.")
    found = [each for group in groups for each in await activities(reader, state.history, group)]
    return {"items": sorted(found, key=lambda activity: activity.position)}
