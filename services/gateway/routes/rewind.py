"""`diff` between two points in time, the details of one commit, and `export`."""

from collections.abc import Iterator
from contextlib import aclosing
from typing import Annotated, Any, Literal, TypedDict

from msgspec import Meta, Raw

from tidelog.services.gateway.api_types import Event, Lines, Place, Time
from tidelog.services.gateway.http.errors import BadRequest
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.routes.resources import affected_by
from tidelog.services.gateway.views.objects import as_object
from tidelog.services.gateway.views.selection import Query, Selection, in_namespace, pick, terms
from tidelog.services.gateway.views.view import Json
from tidelog.services.metrics.storage.jetstream import stream_store
from tidelog.services.replay.changes import changes
from tidelog.services.replay.exports import write_export
from tidelog.services.replay.metric_lines import metric_lines
from tidelog.services.replay.past import Moment
from tidelog.services.replay.records import events_of, read_entry
from tidelog.shared.backend.jetstream import NatsBackend
from tidelog.shared.model.base import Resource
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.log import codec


class DiffQuery(Selection, frozen=True, kw_only=True):
    since: str
    """A log position, a time or an age."""
    until: str = ""
    """With none, the present."""


class CommitQuery(Query, frozen=True, kw_only=True):
    at: str = ""
    step: Annotated[int, Meta(gt=-(2**62), lt=2**62)] = 0
    """Move this many commits forward from `at`, or back if negative. Stops at the log's ends."""


class ExportQuery(Query, frozen=True, kw_only=True):
    metrics: bool = True


FieldChange = TypedDict("FieldChange", {"field": str, "from": Any, "to": Any})


class Difference(TypedDict):
    resource: str
    namespace: str
    uid: str
    change: Literal["added", "removed", "changed"]
    fields: list[FieldChange]


Diff = TypedDict("Diff", {"from": Place, "to": Place, "items": list[Difference]})


class CommitDetails(TypedDict):
    """`end` is the log's last position. `seen` is the position that the service had read to."""

    position: int
    end: int
    time: Time
    service: str
    version: str
    seen: int
    input: Json
    events: list[Event]


class ExportLine(TypedDict):
    type: Literal["header", "commit", "rollup", "sample", "trailer"]


async def diff(call: Call, query: DiffQuery) -> Annotated[Json, Diff]:
    wanted = terms(query) if query.resource else []
    if not query.since or (query.selector and not wanted):
        raise BadRequest("give a moment to compare with, and a kind with a selector.")
    old, new = await call.state.moment(query.since), await call.state.moment(query.until)
    for term in wanted:
        if term.name and not pick(old.world, [term], old.history.gone, ignore_not_found=True):
            pick(new.world, [term], new.history.gone)

    def is_selected(resource: Resource) -> bool:
        if wanted:
            return any(term.matches(resource) for term in wanted)
        return in_namespace(query, call.caller, resource.namespace)

    items = [item for resource, item in _differences(old, new) if is_selected(resource)]
    return {"from": old.as_json(), "to": new.as_json(), "items": items}


def _differences(old: Moment, new: Moment) -> Iterator[tuple[Resource, Json]]:
    """Compares the output of `get -o json`, so that fields have the names that users know."""
    before, after = old.world.resources, new.world.resources
    candidates = {
        shown.uid: shown
        for world, other in ((old.world, after), (new.world, before))
        for uid, resource in world.resources.items()
        if other.get(uid) != resource
        for shown in affected_by(world, resource)
    }
    for resource in sorted(candidates.values(), key=lambda r: (r.kind, r.namespace, r.name)):
        uid = resource.uid
        item: Json = {"resource": str(resource.ref), "namespace": resource.namespace, "uid": uid}
        if uid not in before or uid not in after:
            yield resource, item | {"change": "added" if uid in after else "removed", "fields": []}
        elif fields := list(changes(_shown(old, before[uid]), _shown(new, after[uid]))):
            yield resource, item | {"change": "changed", "fields": fields}


def _shown(moment: Moment, resource: Resource) -> Json:
    shown: Json = codec.plain(as_object(moment.world, resource, moment.now))
    return shown


async def commit(call: Call, query: CommitQuery) -> Annotated[Json, CommitDetails]:
    """The last commit at or before `at`, with the input that led to it."""
    state = call.state
    end = await state.backend.log.end()
    if not end:
        raise BadRequest("the log is empty.")
    position = await state.past.position(state.when(query.at)) if query.at else end
    entry = await read_entry(state.backend.log, min(max(1, position + query.step), end))
    return {
        "position": entry.position,
        "end": end,
        "time": timestamp(entry.commit.now, "milliseconds"),
        "service": entry.commit.writer,
        "version": entry.commit.code,
        "seen": entry.commit.seen,
        "input": entry.commit.input,
        "events": [recorded.as_json() for recorded in events_of(entry)],
    }


async def export(call: Call, query: ExportQuery) -> Lines[Annotated[Raw, ExportLine]]:
    backend, history = call.state.backend, None
    if query.metrics and isinstance(backend, NatsBackend):
        history = metric_lines(stream_store(backend.connection))

    async def lines() -> Lines[Raw]:
        async with aclosing(write_export(backend.log, backend.clock(), history)) as runs:
            async for run in runs:
                yield Raw(run)

    return lines()
