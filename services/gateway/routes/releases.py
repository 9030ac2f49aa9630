"""`deploy` and `rollback`, and reading how their releases go."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

from msgspec import Meta

from tidelog.services.gateway.api_types import Items, Outcome
from tidelog.services.gateway.http.errors import BadRequest, NotFound
from tidelog.services.gateway.http.idempotency import Sender, forward_command, outcome
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.http.uploads import read_upload
from tidelog.services.gateway.image_pinning import pin_images
from tidelog.services.gateway.routes.commands import Count, with_secrets_stored
from tidelog.services.gateway.views.release_progress import ReleaseProgress, release_progress
from tidelog.services.gateway.views.selection import DEFAULT_NAMESPACE, Query, Term, pick
from tidelog.services.gateway.views.view import Json
from tidelog.shared.backend.interface import Vault
from tidelog.shared.model.base import Target
from tidelog.shared.model.config.release import Release, split_name
from tidelog.shared.model.config.resources import SecretSpec
from tidelog.shared.model.config.stack import Stack
from tidelog.shared.model.document import Document
from tidelog.shared.model.kinds import KINDS
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import Deploy, Rollback
from tidelog.shared.model.world import World
from tidelog.shared.rules.documents import find_live, key_of
from tidelog.shared.rules.pinning import pinned
from tidelog.shared.rules.releases.history import (
    changed_keys,
    last_good,
    releases_of,
    rollback_target,
)

Timeout = Annotated[float, Meta(gt=0, le=30 * 86400)]


class Released(Outcome):
    """The first result is the Release. The others are what it changes."""

    release: int


class DeployQuery(Query, frozen=True, kw_only=True):
    stack: str
    namespace: str | None = None
    dry_run: bool = False
    timeout: Timeout | None = None
    """In seconds, for the whole release. Without it, each stage has 10 minutes."""


class RollbackQuery(Query, frozen=True, kw_only=True):
    stack: str
    namespace: str = DEFAULT_NAMESPACE
    to: Count | None = None
    """By default, the last good release before this one."""
    dry_run: bool = False
    timeout: Timeout | None = None


class ReleasesQuery(Query, frozen=True, kw_only=True):
    namespace: str = DEFAULT_NAMESPACE
    all_namespaces: bool = False
    stack: str = ""
    number: Count | None = None
    at: str = ""
    """A log position, a time or an age. With none, the present."""


async def deploy(call: Call, query: DeployQuery) -> Released:
    """Record a release of the manifests. It goes on whether or not the client waits."""
    if not query.stack:
        raise BadRequest("name the stack, with stack=NAME.")
    manifests = await read_upload(call, query.namespace, query.stack)
    backend, world = call.state.backend, await call.state.world()
    documents = [pinned(each) for each in await with_secrets_stored(call, manifests)]
    documents, warnings = await pin_images(backend.bus, world, documents, manifests.locate)
    keys = await _changed_keys(backend.vault, world, query.stack, documents)
    answer = await forward_command(
        call,
        lambda _, sender: Deploy(tuple(documents), query.dry_run, query.timeout, keys, **sender),
    )
    return _released(outcome(answer, manifests.locate, [*manifests.warnings, *warnings]))


async def rollback(call: Call, query: RollbackQuery) -> Released:
    """Record a release that puts back an earlier one, with no hook and no canary."""
    world, keys = await call.state.world(), {}
    if stack := world.find(Stack, query.namespace, Target("Stack", query.stack)):
        with suppress(Refused):  # The registry refuses it too, unless this is a retry.
            documents = rollback_target(releases_of(world, stack), query.to).spec.documents
            keys = await _changed_keys(call.state.backend.vault, world, stack.name, documents)

    def make(world: World, sender: Sender) -> Rollback:
        ref = _stack(world, query.namespace, query.stack).ref
        return Rollback(ref, query.to, query.dry_run, query.timeout, keys, **sender)

    return _released(outcome(await forward_command(call, make)))


async def releases(call: Call, query: ReleasesQuery) -> Annotated[Json, Items[ReleaseProgress]]:
    moment = await call.state.moment(query.at)
    world, namespace = moment.world, None if query.all_namespaces else query.namespace
    if query.stack and namespace:
        _stack(world, namespace, query.stack)
    found = [
        each
        for each in world.all(Release)
        if namespace in {None, each.namespace}
        and query.stack in {"", each.spec.stack}
        and query.number in {None, each.number}
    ]
    if not found and (query.stack or query.number is not None):
        number = "" if query.number is None else f" {query.number}"
        stack = f" of {query.stack}" if query.stack else ""
        raise NotFound(f"there is no release{number}{stack}. See `tidelog get releases -A`.")
    found.sort(key=lambda each: (each.namespace, each.spec.stack, each.number))
    items = [release_progress(world, each, moment.now) for each in found]
    return {**moment.as_json(), "items": items}


def _stack(world: World, namespace: str, name: str) -> Stack:
    if not name:
        raise BadRequest("name the stack, with stack=NAME.")
    [stack] = pick(world, [Term(KINDS["Stack"], name, namespace)])
    assert isinstance(stack, Stack)
    return stack


def _released(result: Outcome) -> Released:
    first = next((each for each in result["results"] if each["kind"] == "Release"), None)
    if first is None:
        raise BadRequest("that Idempotency-Key was used for another command. Make a new one.")
    return Released(**result, release=split_name(first["name"])[1] or 0)


async def _changed_keys(
    vault: Vault, world: World, name: str, documents: Iterable[Document]
) -> dict[str, tuple[str, ...]]:
    """The keys of each Secret that differ from the last good release, or else the live Secret."""
    changed = {}
    for new in documents:
        if not isinstance(new.spec, SecretSpec):
            continue
        stack = world.find(Stack, new.namespace, Target("Stack", name))
        good = last_good(releases_of(world, stack)) if stack else None
        earlier = (
            each for each in (good.spec.documents if good else ()) if key_of(each) == key_of(new)
        )
        old = next(earlier, None) or find_live(world, new)
        if old and isinstance(old.spec, SecretSpec) and old.spec.reference != new.spec.reference:
            with suppress(KeyError):
                was, now = await vault.get(old.spec.reference), await vault.get(new.spec.reference)
                changed[new.name] = changed_keys(was, now)
    return changed
