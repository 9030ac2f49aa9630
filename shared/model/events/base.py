from typing import Any, Generic, TypeVar

from tidelog.shared.model.base import Cause, Ref, Resource, Stamp, Value
from tidelog.shared.model.world import World

R = TypeVar("R", bound=Resource)


class Event(Value, Generic[R], kw_only=True, tag=True, tag_field="type"):
    """A fact about one resource, with its cause and its evidence.

    The name of a subclass and its fields are the log's format.
    """

    resource: Ref
    cause: Cause

    def words(self) -> str:
        """The event's message: a sentence about the resource. Every view of the log shows it."""
        raise NotImplementedError

    def fold(self, world: World, at: Stamp) -> None:
        """Apply the event to the world."""
        # The writer's view may have been stale, so an event about a deleted resource is ignored.
        subject: Any = world.resources.get(self.resource.uid)
        if subject is not None:
            world.put(self.change(subject, at))
            self.apply_side_effects(world, subject, at)

    def change(self, subject: R, at: Stamp, /) -> R:
        """The resource after this event."""
        return subject

    def apply_side_effects(self, world: World, before: R, at: Stamp, /) -> None:
        """Apply the event's effects other than `change`, such as those on related resources."""

    @property
    def is_warning(self) -> bool:
        return False

    @property
    def related(self) -> tuple[Ref, ...]:
        """Other resources in whose history this event belongs."""
        return ()
