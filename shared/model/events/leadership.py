"""Events that any service may write: leader changes, and failures of its own rules."""

from msgspec.structs import replace

from tidelog.shared.model.base import Resource, RuleFault, Stamp
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.world import Holder, World


class TookOver(Event[Resource]):
    epoch: int
    instance: str

    def words(self) -> str:
        return f"An instance of {self.resource.name} became the leader, in epoch {self.epoch}."

    def fold(self, world: World, at: Stamp) -> None:
        world.holders[self.resource.name] = Holder(self.epoch, self.instance)


class RuleFailed(Event[Resource]):
    fault: RuleFault

    def words(self) -> str:
        return f"Internal error: {self.fault}."

    def change(self, resource: Resource, _: Stamp) -> Resource:
        return replace(
            resource, faults=(*_faults_of_other_writers(resource, self.fault.writer), self.fault)
        )

    @property
    def is_warning(self) -> bool:
        return True


class RuleRecovered(Event[Resource]):
    writer: str

    def words(self) -> str:
        return f"The {self.writer} service has recovered, and manages it again."

    def change(self, resource: Resource, _: Stamp) -> Resource:
        return replace(resource, faults=_faults_of_other_writers(resource, self.writer))


def _faults_of_other_writers(resource: Resource, writer: str) -> tuple[RuleFault, ...]:
    return tuple(fault for fault in resource.faults if fault.writer != writer)


class RecordSetAside(Event[Resource]):
    """Only `tidelog set-aside` writes this."""

    record: int
    problem: str

    def words(self) -> str:
        return f"Record #{self.record} is set aside: {self.problem}."

    def fold(self, world: World, at: Stamp) -> None:
        if self.record == at.id.position:
            world.set_aside.append(self.record)

    @property
    def is_warning(self) -> bool:
        return True


Events = TookOver | RuleFailed | RuleRecovered | RecordSetAside
