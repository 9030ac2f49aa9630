"""`get`, `describe` and watches."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Generic, Literal, TypedDict

from tidelog.services.gateway import metric_queries
from tidelog.services.gateway.api_types import Description, Items, Lines, Object, Row, T
from tidelog.services.gateway.autoscaler_queries import has_live_readings, with_live_readings
from tidelog.services.gateway.forecast_chart import forecast_lines
from tidelog.services.gateway.http.errors import BadRequest
from tidelog.services.gateway.http.request import Call, Timeout
from tidelog.services.gateway.http.streaming import with_timeout
from tidelog.services.gateway.routes.signals import with_signal_urls
from tidelog.services.gateway.state import State
from tidelog.services.gateway.views.descriptions import (
    activity_lines,
    as_page,
    event_lines,
    history_lines,
)
from tidelog.services.gateway.views.kinds.table import VIEWS
from tidelog.services.gateway.views.objects import as_object
from tidelog.services.gateway.views.selection import SelectionAt, pick, select, terms
from tidelog.services.gateway.views.tables import as_row
from tidelog.services.gateway.views.view import Json
from tidelog.services.replay.activities import Activity, activities
from tidelog.services.replay.past import Moment
from tidelog.services.replay.records import Reader
from tidelog.shared.model.base import Resource, Uid
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.world import World

_FORMATS: dict[str, Callable[[World, Resource, float], Json]] = {
    "object": as_object,
    "row": as_row,
    "both": lambda *shown: as_row(*shown) | {"object": as_object(*shown)},
}
_ACTIVITIES_ON_A_PAGE = 10
_REFRESH_SECONDS = 2
_MAX_CHARTS = 5
"""Each chart queries the metric history, so describing more resources than this draws none."""


class ResourcesQuery(SelectionAt, frozen=True, kw_only=True):
    view: Literal["object", "row", "page", "detail", "both"] = "object"
    """As `get -o json`, `get`, `describe` and `describe -o json` show it.

    `both` is a row that has its `object` too.
    """
    watch: bool = False
    """Stream the list, and then what changes."""
    timeout: Timeout | None = None
    """End a watch after this many seconds."""


class Changes(TypedDict, Generic[T]):
    """A line of a watch.

    The first is the `whole` list. A slow reader gets only the latest state.
    """

    items: list[T]
    gone: list[T]
    whole: bool
    position: int


Listing = Annotated[Json, Items[Object], Items[Row], Items[Description]]


async def resources(
    call: Call, query: ResourcesQuery
) -> Listing | Lines[Annotated[Json, Changes[Object], Changes[Row]]]:
    state = call.state
    moment = await state.moment(query.at)
    found, position_and_time = select(moment.world, query), moment.as_json()
    if query.watch:
        if query.view not in _FORMATS or query.at:
            raise BadRequest("only objects and rows of the present can be watched.")
        return with_timeout(query.timeout, _watch(call, query))
    if state.is_live(query.at):
        found = await with_live_readings(state.backend.bus, found)
    if not query.at:
        found = [with_signal_urls(call, moment.world, each) for each in found]
    if query.view not in _FORMATS:
        describe = (
            partial(_page, charts=len(found) <= _MAX_CHARTS) if query.view == "page" else _detail
        )
        return {
            "items": [await describe(state, moment, each) for each in found],
            **position_and_time,
        }
    show = _FORMATS[query.view]
    return {"items": [show(moment.world, each, moment.now) for each in found], **position_and_time}


async def _page(state: State, moment: Moment, resource: Resource, *, charts: bool) -> Json:
    lines = as_page(moment.world, resource, moment.now)
    if moment.world is state.replica.world:
        lines += await metric_queries.poll_lines(state.backend.bus, resource)
    if charts:
        lines += await metric_queries.chart_lines(state.backend.bus, resource, moment.now)
        lines += await forecast_lines(state.backend.bus, resource, moment.now)
    events = event_lines(resource, moment.history.events(resource.uid), moment.now)
    if VIEWS[resource.kind].has_activities:
        lines += activity_lines(await _activities(state, moment, resource))
    if VIEWS[resource.kind].has_state_history:
        lines += history_lines(moment.history.activities(resource.uid))
    return {"resource": str(resource.ref), "lines": lines + events}


async def _detail(state: State, moment: Moment, resource: Resource) -> Json:
    """The contents of a `describe` page, as JSON."""
    detail = as_object(moment.world, resource, moment.now)
    detail["events"] = [note.as_json() for note in moment.history.events(resource.uid)]
    if VIEWS[resource.kind].has_activities:
        detail["activities"] = await _activities(state, moment, resource)
    if VIEWS[resource.kind].has_state_history:
        detail["history"] = [note.as_json() for note in moment.history.activities(resource.uid)]
    is_present = moment.world is state.replica.world
    if is_present and (poll := await metric_queries.last_poll(state.backend.bus, resource)):
        detail["lastPoll"] = poll
    return detail


async def _activities(state: State, moment: Moment, group: Resource) -> list[Activity]:
    reader = Reader(state.backend.log)
    return await activities(reader, moment.history, group, _ACTIVITIES_ON_A_PAGE)


async def _watch(call: Call, query: ResourcesQuery) -> Lines[Json]:
    state = call.state
    world, wanted, show = state.replica.world, terms(query), _FORMATS[query.view]
    shown = {each.uid: each for each in pick(world, wanted, ignore_not_found=True)}
    stale, has_changes, whole = dict(shown), asyncio.Event(), True

    def matches(resource: Resource) -> bool:
        return resource.uid in world.resources and any(term.matches(resource) for term in wanted)

    def on_commit(_: Entry, changed: list[Resource]) -> None:
        for resource in (each for one in changed for each in affected_by(world, one)):
            if matches(resource) or resource.uid in shown:
                stale[resource.uid] = resource
                has_changes.set()
            else:
                stale.pop(resource.uid, None)

    with state.replica.listening(on_commit):
        while True:
            changed = [*stale.values()]
            stale.clear()
            has_changes.clear()
            now, items, gone = state.backend.clock(), [], []
            for resource in await with_live_readings(state.backend.bus, changed):
                if matches(resource):
                    shown[resource.uid] = resource
                    items.append(show(world, with_signal_urls(call, world, resource), now))
                elif shown.pop(resource.uid, None):
                    gone.append(show(world, resource, now))
            yield {"items": items, "gone": gone, "whole": whole, "position": world.position}
            whole = False
            live = {uid: resource for uid, resource in shown.items() if has_live_readings(resource)}
            with suppress(TimeoutError):
                await asyncio.wait_for(has_changes.wait(), _REFRESH_SECONDS if live else None)
            stale.update({uid: world.resources[uid] for uid in live if uid in world.resources})


def affected_by(world: World, changed: Resource) -> list[Resource]:
    """A changed resource, and the others whose status depends on it."""
    found: dict[Uid, Resource] = {}
    for start in (changed, *VIEWS[changed.kind].dependents(world, changed)):
        resource: Resource | None = start
        while resource:
            found[resource.uid] = resource
            resource = world.resources.get(resource.owner.uid) if resource.owner else None
    return list(found.values())
