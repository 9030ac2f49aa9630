"""The registry's entry point: which function handles each command."""

from collections.abc import Iterator

from tidelog.services.registry import rollout_commands
from tidelog.services.registry.apply import apply
from tidelog.services.registry.delete import delete
from tidelog.services.registry.kinds.group import save_refreshed_template
from tidelog.services.registry.labels import label
from tidelog.services.registry.releases import record, writing
from tidelog.shared.model.base import Instant, Resource, Uid
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import (
    Apply,
    Delete,
    Deploy,
    Input,
    Label,
    Pause,
    Reconcile,
    Restart,
    Rollback,
    SetImage,
    Undo,
)
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, Rules


def decide(world: World, given: Input, now: Instant) -> Decision:  # noqa: C901, PLR0911
    match given:
        case Apply():
            return apply(world, given, now)
        case Deploy():
            return record.deploy(world, given, now)
        case Rollback():
            return record.rollback(world, given, now)
        case Reconcile(uid):
            return _reconcile(world, uid, now)
        case Delete():
            return delete(world, given)
        case Pause():
            return rollout_commands.pause(world, given)
        case Undo():
            return rollout_commands.undo(world, given, now)
        case Restart():
            return rollout_commands.restart(world, given, now)
        case SetImage():
            return rollout_commands.set_image(world, given)
        case Label():
            return label(world, given)
    raise Refused(f"the registry does not take {type(given).__name__}")


def _reconcile(world: World, uid: Uid, now: Instant) -> Decision:
    if group := world.get(Group, uid):
        return save_refreshed_template(group)
    return writing.reconcile(world, uid, now)


def to_reconcile(world: World, resource: Resource) -> Iterator[Uid]:
    yield from writing.to_reconcile(world, resource)
    if isinstance(resource, Group) and resource.unsaved_template:
        yield resource.uid


RULES = Rules(decide, to_reconcile)
