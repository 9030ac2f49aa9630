"""Events that every service writes."""

from tidelog.shared.model.base import Resource, Stamp
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.world import Holder, World


class TookOver(Event[Resource]):
    epoch: int
    instance: str

    def words(self) -> str:
        return f"A copy of {self.resource.name} took over, as epoch {self.epoch}."

    def fold(self, world: World, at: Stamp) -> None:
        world.holders[self.resource.name] = Holder(self.epoch, self.instance)
