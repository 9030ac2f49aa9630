"""`diff -f`: what an apply would change."""

from http import HTTPStatus
from typing import Literal, NotRequired, TypedDict

from tidelog.services.gateway.http.errors import ApiError
from tidelog.services.gateway.http.idempotency import Sender, forward_command, outcome
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.http.uploads import read_upload
from tidelog.services.gateway.image_pinning import pin_images
from tidelog.services.gateway.routes.commands import with_secrets_stored
from tidelog.services.gateway.routes.rewind import FieldChange
from tidelog.services.gateway.views.objects import as_object
from tidelog.services.gateway.views.selection import Query
from tidelog.services.gateway.views.view import Json
from tidelog.services.registry.apply import apply
from tidelog.services.replay.changes import changes
from tidelog.shared.model.base import EventId, Instant, Resource, Stamp
from tidelog.shared.model.config.resources import Secret
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.answers import Refused, Result
from tidelog.shared.model.log.inputs import Apply
from tidelog.shared.model.world import World


class PreviewQuery(Query, frozen=True, kw_only=True):
    namespace: str | None = None
    stack: str = ""


class Change(TypedDict):
    resource: str
    namespace: str
    change: Literal["added", "removed", "changed"]
    fields: list[FieldChange]
    note: NotRequired[str]


class Preview(TypedDict):
    items: list[Change]
    warnings: list[str]


async def preview(call: Call, query: PreviewQuery) -> Preview:
    manifests = await read_upload(call, query.namespace, query.stack)
    documents = await with_secrets_stored(call, manifests)
    backend, world = call.state.backend, await call.state.world()
    documents, warnings = await pin_images(backend.bus, world, documents, manifests.locate)

    def command(sender: Sender, *, dry_run: bool) -> Apply:
        return Apply(tuple(documents), dry_run, stack=query.stack, **sender)

    # A dry run gives an apply's errors and warnings, and checks the caller's role.
    answer = await forward_command(call, lambda _, sender: command(sender, dry_run=True))
    checked = outcome(answer, manifests.locate, [*manifests.warnings, *warnings])
    nobody = Sender(id="preview", who="", after=world.position, claimed=False)
    try:
        items = _changes(world, command(nobody, dry_run=False), backend.clock())
    except Refused as refused:
        raise ApiError(HTTPStatus.CONFLICT, *map(manifests.locate, refused.answer.errors)) from None
    return {"items": items, "warnings": checked["warnings"]}


def _changes(world: World, command: Apply, now: Instant) -> list[Change]:
    """Run the registry's own rule, and fold its events into a copy of the world."""
    decision, after = apply(world, command, now), World()
    for resource in world.resources.values():
        after.put(resource)
    for index, event in enumerate(decision.events):
        event.fold(after, Stamp(EventId(world.position + 1, index), now))
    results = decision.answer.results if decision.answer else ()
    return [_change(world, after, each, now) for each in results if each.verb != "unchanged"]


def _change(before: World, after: World, result: Result, now: Instant) -> Change:
    ref = result.resource
    old, new = before.resources.get(ref.uid), after.resources.get(ref.uid)
    item = Change(resource=str(ref), namespace=ref.namespace, change="changed", fields=[])
    if not new or result.verb == "deleted":
        return item | {"change": "removed"}
    found = changes(_as_applied(before, old, now) if old else {}, _as_applied(after, new, now))
    item["fields"] = [{"field": f["field"], "from": f["from"], "to": f["to"]} for f in found]
    if isinstance(old, Secret) and isinstance(new, Secret):
        if old.spec.reference != new.spec.reference:
            item["note"] = "its values change"
    elif result.note:
        item["note"] = result.note
    return item if old else item | {"change": "added"}


def _as_applied(world: World, resource: Resource, now: Instant) -> Json:
    """As `get -o json` shows it (so with no Secret's values), without the fields Tidelog sets."""
    shown: Json = codec.plain(as_object(world, resource, now))
    metadata = {"labels": resource.labels, "annotations": resource.annotations}
    body = {key: shown[key] for key in shown if key not in {"apiVersion", "kind", "status"}}
    return body | {"metadata": metadata}
