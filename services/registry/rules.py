from tidelog.services.registry import editing
from tidelog.services.registry.applying import apply
from tidelog.services.registry.deleting import delete
from tidelog.shared.model.base import Instant, Labels, Resource
from tidelog.shared.model.common.selector import check_label
from tidelog.shared.model.events.registry import Labelled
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
from tidelog.shared.rules.decision import Decision, Rules, done, subject


def decide(world: World, given: Input, now: Instant) -> Decision:
    match given:
        case Apply():
            return apply(world, given, now)
        case Delete():
            return delete(world, given)
        case Pause() | Undo() | Restart() | SetImage():
            return editing.edit(world, given, now)
        case Label():
            return label(world, given)
    raise Refused(f"the registry does not take {type(given).__name__}")


def label(world: World, command: Label) -> Decision:
    resource = subject(world, Resource, command.resource)
    try:
        for key, value in command.labels.items():
            check_label(key, value or "")
        for key in command.annotations:
            check_label(key)
    except ValueError as error:
        raise Refused(str(error)) from None
    labels = _news(command.labels, resource.labels)
    annotations = _news(command.annotations, resource.annotations)
    if not labels and not annotations:
        return done(resource.ref, "unchanged", [])
    event = Labelled(labels, annotations, by_hand=True, resource=resource.ref, cause=command.who)
    return done(resource.ref, "labeled" if labels else "annotated", [event])


def _news(changes: dict[str, str | None], current: Labels) -> dict[str, str | None]:
    return {key: value for key, value in changes.items() if current.get(key) != value}


RULES = Rules(decide)
