"""The one function from the log to the world."""

from tidelog.shared.model.base import EventId, Resource, Stamp
from tidelog.shared.model.log.commit import Damaged, Entry
from tidelog.shared.model.log.inputs import Command, SetAside
from tidelog.shared.model.world import Head, World

REMEMBERED_COMMANDS = 10_000


def fold(world: World, entry: Entry) -> list[Resource]:
    """Move the world on by one commit. Returns the resources that it changed or removed."""
    _check(world, entry)
    commit, position = entry.commit, entry.position
    try:
        for index, event in enumerate(commit.events):
            event.fold(world, Stamp(EventId(position, index), commit.now))
    except Exception as error:
        raise Damaged(position, f"its events do not fit the world ({error!r})") from error
    if isinstance(commit.input, Command):
        world.answered[commit.input.id] = position
        if len(world.answered) > REMEMBERED_COMMANDS:
            world.answered.popitem(last=False)
    world.heads[commit.writer] = Head(position, commit.id, entry.checksum)
    world.position = position
    return world.take_changed()


def _check(world: World, entry: Entry) -> None:
    commit, position = entry.commit, entry.position
    head = world.heads.get(commit.writer) or Head()
    if position != world.position + 1:
        raise Damaged(world.position + 1, f"it is missing, and the next is {position}")
    if isinstance(commit.input, SetAside):
        head = Head()
        for record in commit.input.records:
            if record.position != position and record.position not in world.set_aside:
                raise Damaged(position, f"it sets aside #{record.position}, which has been read")
    if commit.previous != head.position:
        if head.position < commit.previous and commit.previous in world.set_aside:
            return  # The checksum that it is chained to went with that record.
        raise Damaged(
            position,
            f"{commit.writer} forked: it follows {commit.previous}, not {head.position}",
        )
    if not entry.follows(head.checksum):
        raise Damaged(position, "its checksum does not match, so it was altered")
