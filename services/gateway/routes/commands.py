"""Each route turns a request into one command. The service that owns the resource decides."""

from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from tidelog.services.gateway.api_types import Outcome
from tidelog.services.gateway.http.errors import BadRequest
from tidelog.services.gateway.http.idempotency import Sender, forward_command, outcome
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.http.uploads import read_upload
from tidelog.services.gateway.image_pinning import pin_images
from tidelog.services.gateway.views.selection import (
    Query,
    Selection,
    Term,
    pick,
    single_term,
    terms,
)
from tidelog.shared.dialects.reader import Manifests
from tidelog.shared.model.alarms.alarm import AlarmState
from tidelog.shared.model.alarms.composite import ALARM_KINDS
from tidelog.shared.model.base import Ref
from tidelog.shared.model.config.stack import StackSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.kinds import KINDS, SCALABLE_KINDS
from tidelog.shared.model.log.inputs import (
    Apply,
    Command,
    Cordon,
    Delete,
    Execute,
    Label,
    Protect,
    Scale,
    SetAlarmState,
    SetHealth,
)
from tidelog.shared.model.workloads.group import Resize
from tidelog.shared.model.world import World

Count = Annotated[int, Meta(ge=0, lt=2**31)]
Finite = Annotated[float, Meta(gt=-1e300, lt=1e300)]


class ApplyQuery(Query, frozen=True, kw_only=True):
    namespace: str | None = None
    dry_run: bool = False
    only_create: bool = False
    """Refuse to change a resource that exists."""
    stack: str = ""


class DeleteQuery(Selection, frozen=True, kw_only=True):
    all: bool = False
    """Needed for a kind with no name or selector."""
    orphan: bool = False
    """Keep the resources that it owns."""
    force: bool = False
    grace_period: Count | None = None
    """In seconds."""
    stack: str = ""


class LabelQuery(Selection, frozen=True, kw_only=True):
    overwrite: bool = False


class LabelBody(Struct, forbid_unknown_fields=True):
    """Null removes a key."""

    labels: dict[str, str | None] = {}
    annotations: dict[str, str | None] = {}


class ScaleQuery(Selection, frozen=True, kw_only=True):
    replicas: Count | None = None
    min: Count | None = None
    max: Count | None = None


class ExecuteQuery(Selection, frozen=True, kw_only=True):
    honor_cooldown: bool = False
    metric_value: Finite | None = None
    breach_threshold: Finite | None = None


class AlarmStateQuery(Selection, frozen=True, kw_only=True):
    state: AlarmState
    reason: Annotated[str, Meta(max_length=1023)] = ""


class CordonQuery(Selection, frozen=True, kw_only=True):
    mode: Literal["cordon", "drain", "uncordon"] = "cordon"


class ProtectQuery(Selection, frozen=True, kw_only=True):
    protected: bool = True


class HealthQuery(Selection, frozen=True, kw_only=True):
    healthy: bool
    respect_grace_period: bool = True


async def apply(call: Call, query: ApplyQuery) -> Outcome:
    manifests = await read_upload(call, query.namespace, query.stack)
    documents = await with_secrets_stored(call, manifests)
    bus, world = call.state.backend.bus, await call.state.world()
    documents, warnings = await pin_images(bus, world, documents, manifests.locate)
    answer = await forward_command(
        call,
        lambda _, sender: Apply(
            tuple(documents), query.dry_run, query.only_create, query.stack, **sender
        ),
    )
    return outcome(answer, manifests.locate, [*manifests.warnings, *warnings])


async def with_secrets_stored(call: Call, manifests: Manifests) -> list[Document]:
    """Store secrets even in a dry run: only the reference shows whether their values changed."""
    documents = list(manifests.documents)
    for index, values in manifests.secrets.items():
        reference = await call.state.backend.vault.put(values)
        spec = replace(documents[index].spec, reference=reference)
        documents[index] = replace(documents[index], spec=spec)
    return documents


async def delete(call: Call, query: DeleteQuery) -> Outcome:
    """Delete what the query selects, or what the manifests in the body name."""
    if not call.request.body_exists:
        wanted = terms(query)
        if not query.all and not all(t.name or t.selector.match_expressions for t in wanted):
            raise BadRequest("give a name or a selector (-l), or ask for all of them (--all).")
    elif query.resource or query.selector or query.target or query.all_namespaces:
        raise BadRequest("say which to delete in one way: by a selection, or by manifests.")
    else:
        manifests = await read_upload(call, call.request.query.get("namespace"), query.stack)
        wanted = [_named_by(document) for document in _without_stack_members(manifests.documents)]

    def make(world: World, sender: Sender) -> Delete | None:
        found = pick(world, wanted, ignore_not_found=query.ignore_not_found)
        refs = tuple(resource.ref for resource in found)
        return (
            Delete(refs, query.orphan, query.force, query.grace_period, **sender) if refs else None
        )

    return outcome(await forward_command(call, make))


def _without_stack_members(documents: list[Document]) -> list[Document]:
    """Leave out a Stack's members. Deleting the Stack deletes those that are not retained."""
    inside = {
        key for each in documents if isinstance(each.spec, StackSpec) for key in each.spec.keys
    }
    return [
        each for each in documents if (each.kind, each.name, each.spec.name_scope) not in inside
    ]


def _named_by(document: Document) -> Term:
    target = document.spec.name_scope
    return Term(KINDS[document.kind], document.name, document.namespace, target=target)


async def label(call: Call, query: LabelQuery, body: LabelBody) -> Outcome:

    def make(world: World, sender: Sender) -> Label:
        [found] = pick(world, [single_term(query)])
        for old, changes in ((found.labels, body.labels), (found.annotations, body.annotations)):
            for key, value in changes.items():
                if value is not None and old.get(key, value) != value and not query.overwrite:
                    raise BadRequest(
                        f"{found.ref} already has {key}={old[key]}. Add --overwrite to change it."
                    )
        return Label(found.ref, body.labels, body.annotations, **sender)

    return outcome(await forward_command(call, make))


async def scale(call: Call, query: ScaleQuery) -> Outcome:
    resize = Resize(query.replicas, query.min, query.max)
    if resize == Resize():
        raise BadRequest("give replicas, min or max.")
    return await command_on_resource(
        call, query, SCALABLE_KINDS, lambda ref, sender: Scale(ref, resize, **sender)
    )


async def execute(call: Call, query: ExecuteQuery) -> Outcome:
    return await command_on_resource(
        call,
        query,
        ("ScalingPolicy", "Notification"),
        lambda ref, sender: Execute(
            ref, query.honor_cooldown, query.metric_value, query.breach_threshold, **sender
        ),
    )


async def set_alarm_state(call: Call, query: AlarmStateQuery) -> Outcome:
    return await command_on_resource(
        call,
        query,
        ALARM_KINDS,
        lambda ref, sender: SetAlarmState(ref, query.state, query.reason, **sender),
    )


async def cordon(call: Call, query: CordonQuery) -> Outcome:
    return await command_on_resource(
        call, query, ("Host",), lambda ref, sender: Cordon(ref, query.mode, **sender)
    )


async def protect(call: Call, query: ProtectQuery) -> Outcome:
    return await command_on_resource(
        call, query, ("Pod",), lambda ref, sender: Protect(ref, query.protected, **sender)
    )


async def set_health(call: Call, query: HealthQuery) -> Outcome:
    return await command_on_resource(
        call,
        query,
        ("Pod",),
        lambda ref, sender: SetHealth(ref, query.healthy, query.respect_grace_period, **sender),
    )


async def command_on_resource(
    call: Call, selection: Selection, kinds: tuple[str, ...], make: Callable[[Ref, Sender], Command]
) -> Outcome:
    term = single_term(selection, *kinds)
    return outcome(
        await forward_command(call, lambda world, by: make(pick(world, [term])[0].ref, by))
    )
