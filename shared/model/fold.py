"""The one function from the log to the world."""

from tidelog.shared.model.base import EventId, Resource, Stamp
from tidelog.shared.model.commit import Damaged, Entry
from tidelog.shared.model.inputs import Command
from tidelog.shared.model.world import Head, World

REMEMBERED_COMMANDS = 10_000


def fold(world: World, entry: Entry) -> list[Resource]:
    """Move the world on by one commit. Returns the resources that it changed or removed."""
    _check(world, entry)
    commit, position = entry.commit, entry.position
    for index, event in enumerate(commit.events):
        event.fold(world, Stamp(EventId(position, index), commit.now))
    if isinstance(commit.input, Command):
        world.answered[commit.input.id] = position
        if len(world.answered) > REMEMBERED_COMMANDS:
            del world.answered[next(iter(world.answered))]
    world.heads[commit.writer] = Head(position, commit.id, entry.checksum)
    world.position = position
    return world.take_changed()


def _check(world: World, entry: Entry) -> None:
    commit, position = entry.commit, entry.position
    head = world.heads.get(commit.writer) or Head()
    if position != world.position + 1:
        raise Damaged(world.position + 1, f"it is missing, and the next is {position}")
    if commit.previous != head.position:
        raise Damaged(
            position,
            f"{commit.writer} forked: it follows {commit.previous}, not {head.position}",
        )
    if not entry.follows(head.checksum):
        raise Damaged(position, "its checksum does not match, so it was altered")
