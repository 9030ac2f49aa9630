"""The progress of a Deployment or a Rollout, and the commands that bear on it."""

from typing import Literal

from msgspec import Struct

from tidelog.services.gateway.call import Call
from tidelog.services.gateway.relay import Sender, outcome, relay
from tidelog.services.gateway.routes.commands import Count, about_one
from tidelog.services.gateway.views.rollouts import as_progress
from tidelog.services.gateway.views.selection import Selection, one_term, pick
from tidelog.shared.family import Family
from tidelog.shared.model.base import Ref
from tidelog.shared.model.deployments import Deployment
from tidelog.shared.model.inputs import (
    Abort,
    Command,
    Pause,
    Promote,
    Restart,
    Retry,
    SetImage,
    Undo,
)
from tidelog.shared.model.world import World

_KINDS = ("Deployment", "Rollout")


class ActionQuery(Selection, frozen=True, kw_only=True):
    action: Literal["pause", "resume", "promote", "abort", "retry", "undo", "restart"]
    full: bool = False
    to_revision: Count | None = None


class ImagesBody(Struct, forbid_unknown_fields=True):
    images: dict[str, str]


async def progress(call: Call) -> object:
    query, world = call.query(Selection), await call.state.world()
    return as_progress(Family(world, _named(world, query), call.state.backend.clock()))


async def act(call: Call) -> object:
    query = call.query(ActionQuery)

    def make(ref: Ref, sender: Sender) -> Command:
        commands: dict[str, Command] = {
            "pause": Pause(ref, paused=True, **sender),
            "resume": Pause(ref, paused=False, **sender),
            "promote": Promote(ref, query.full, **sender),
            "abort": Abort(ref, **sender),
            "retry": Retry(ref, **sender),
            "undo": Undo(ref, query.to_revision, **sender),
            "restart": Restart(ref, **sender),
        }
        return commands[query.action]

    def resume(world: World, sender: Sender) -> Command | None:
        rollout = _named(world, query)
        return Pause(rollout.ref, paused=False, **sender) if rollout.spec.paused else None

    result = await about_one(call, query, _KINDS, make)
    if query.action != "promote":
        return result
    # A promotion ends `rollout pause` too. That is part of the spec, and so the registry's.
    resumed = outcome(await relay(call, resume, part=" resume"))
    promoted = [each for each in result["results"] if each["result"] != "unchanged"]
    return resumed | {"results": promoted + resumed["results"] or result["results"]}


async def set_image(call: Call) -> object:
    query, body = call.query(Selection), await call.json(ImagesBody)
    return await about_one(call, query, _KINDS, lambda ref, by: SetImage(ref, body.images, **by))


def _named(world: World, query: Selection) -> Deployment:
    [found] = pick(world, [one_term(query, *_KINDS)])
    assert isinstance(found, Deployment)
    return found
