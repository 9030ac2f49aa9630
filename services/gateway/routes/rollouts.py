"""`rollout status`, the other `rollout` commands, and `set image`."""

from typing import Annotated, Literal

from msgspec import Struct

from tidelog.services.gateway.api_types import Outcome, Progress
from tidelog.services.gateway.http.idempotency import Sender, forward_command, outcome
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.image_pinning import pin_new_images
from tidelog.services.gateway.routes.commands import Count, command_on_resource
from tidelog.services.gateway.views.kinds.stateful_set import StatefulSetView
from tidelog.services.gateway.views.refresh_progress import refresh_progress
from tidelog.services.gateway.views.rollout_progress import as_progress
from tidelog.services.gateway.views.selection import Selection, SelectionAt, pick, single_term
from tidelog.services.gateway.views.view import Json
from tidelog.services.group_manager.group_state import GroupState
from tidelog.shared.model.base import Ref
from tidelog.shared.model.kinds import ROLLOUT_KINDS
from tidelog.shared.model.log.inputs import (
    Abort,
    CancelRefresh,
    Command,
    Pause,
    Promote,
    Restart,
    Retry,
    SetImage,
    StartRefresh,
    Undo,
)
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.workloads.stateful_set import StatefulSet
from tidelog.shared.model.world import World
from tidelog.shared.rules.rollout_state import RolloutState

_GROUP = "AutoScalingGroup"


class ActionQuery(Selection, frozen=True, kw_only=True):
    action: Literal["pause", "resume", "promote", "abort", "retry", "undo", "restart"]
    full: bool = False
    to_revision: Count | None = None


class ImagesBody(Struct, forbid_unknown_fields=True):
    """`images` is keyed by container name."""

    images: dict[str, str]


async def progress(call: Call, query: SelectionAt) -> Annotated[Json, Progress]:
    moment = await call.state.moment(query.at)
    [workload] = pick(moment.world, [single_term(query, *ROLLOUT_KINDS, _GROUP)])
    if isinstance(workload, StatefulSet):
        return StatefulSetView(moment.world, workload, moment.now).progress()
    if isinstance(workload, Group):
        return refresh_progress(GroupState(moment.world, workload, moment.now))
    assert isinstance(workload, Deployment)
    return as_progress(RolloutState(moment.world, workload, moment.now))


async def act(call: Call, query: ActionQuery) -> Outcome:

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
        if ref.kind == _GROUP:
            commands = {
                "restart": StartRefresh(ref, **sender),
                "abort": CancelRefresh(ref, **sender),
                "undo": CancelRefresh(ref, roll_back=True, **sender),
            }
        return commands[query.action]

    def resume(world: World, sender: Sender) -> Command | None:
        rollout = _named(world, query)
        paused = isinstance(rollout, Deployment) and rollout.spec.paused
        return Pause(rollout.ref, paused=False, **sender) if paused else None

    for_groups = query.action in {"restart", "abort", "undo"} and not query.to_revision
    kinds = (*ROLLOUT_KINDS, _GROUP) if for_groups else ROLLOUT_KINDS
    result = await command_on_resource(call, query, kinds, make)
    if query.action != "promote":
        return result
    # Promoting also undoes `rollout pause`. That changes the spec, so it is a second command, which
    # goes to the registry.
    resumed = outcome(await forward_command(call, resume, part=" resume"))
    promoted = [each for each in result["results"] if each["result"] != "unchanged"]
    changed = promoted + resumed["results"]
    return resumed | {"results": changed or result["results"]}


async def set_image(call: Call, query: Selection, body: ImagesBody) -> Outcome:
    bus, world = call.state.backend.bus, await call.state.world()
    pins, warnings = await pin_new_images(bus, world, _named(world, query), body.images)
    result = await command_on_resource(
        call, query, ROLLOUT_KINDS, lambda ref, by: SetImage(ref, body.images, pins, **by)
    )
    return result | {"warnings": [*warnings, *result["warnings"]]}


def _named(world: World, query: Selection) -> Deployment | StatefulSet:
    [found] = pick(world, [single_term(query, *ROLLOUT_KINDS)])
    assert isinstance(found, Deployment | StatefulSet)
    return found
