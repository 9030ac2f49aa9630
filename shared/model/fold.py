"""Applying the log's commits to the world, one at a time."""

from tidelog.shared.model.base import EventId, Resource, Stamp
from tidelog.shared.model.log.commit import Damaged, Entry
from tidelog.shared.model.log.inputs import Command, SetAside
from tidelog.shared.model.world import Head, World

REMEMBERED_COMMANDS = 10_000


def fold(world: World, entry: Entry) -> list[Resource]:
    """Apply one commit. Returns the resources that it changed or removed."""
    _check_chain(world, entry)
    commit, position = entry.commit, entry.position
    try:
        for index, event in enumerate(commit.events):
            event.fold(world, Stamp(EventId(position, index), commit.now))
    except Exception as error:
        raise Damaged(position, f"its events cannot be applied ({error!r})") from error
    if isinstance(commit.input, Command):
        world.answered[commit.input.id] = position
        if len(world.answered) > REMEMBERED_COMMANDS:
            world.answered.popitem(last=False)
    world.heads[commit.writer] = Head(position, commit.id, entry.checksum)
    world.position = position
    return world.take_changed()


def _check_chain(world: World, entry: Entry) -> None:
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
            return  # The previous checksum was in the record that was set aside.
        raise Damaged(
            position,
            f"{commit.writer} forked: it follows {commit.previous}, not {head.position}",
        )
    if not entry.follows(head.checksum):
        raise Damaged(position, "its checksum does not match, so it was altered")
