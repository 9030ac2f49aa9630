"""The registry's entry point: which function handles each command."""

from tidelog.services.registry import rollout_commands
from tidelog.services.registry.apply import apply
from tidelog.services.registry.delete import delete
from tidelog.services.registry.labels import label
from tidelog.shared.model.base import Instant
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import (
    Apply,
    Delete,
    Input,
    Label,
    Pause,
    Restart,
    SetImage,
    Undo,
)
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, Rules


def decide(world: World, given: Input, now: Instant) -> Decision:  # noqa: PLR0911
    match given:
        case Apply():
            return apply(world, given, now)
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


RULES = Rules(decide)
