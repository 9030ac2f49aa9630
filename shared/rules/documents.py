"""Matches a document with the live resource that it describes."""

from tidelog.shared.model.base import Resource, Target
from tidelog.shared.model.document import Document
from tidelog.shared.model.world import World

Key = tuple[str, str, Target | None]


def key_of(each: Document | Resource) -> Key:
    """What identifies it within a stack, as in `StackSpec.keys`."""
    return (each.kind, each.name, each.spec.name_scope)


def find_live(world: World, document: Document) -> Resource | None:
    named = world.named(Resource, document.kind, document.namespace, document.name)
    return next((each for each in named if key_of(each) == key_of(document)), None)
