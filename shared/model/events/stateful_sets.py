"""Events about StatefulSets."""

from msgspec.structs import replace

from tidelog.shared.model.base import Stamp
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.events.groups import PodCreated
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.workloads.stateful_set import StatefulSet
from tidelog.shared.model.world import World


class StatefulPodCreated(PodCreated, kw_only=True):
    """Written by the group manager."""

    ordinal: int

    def _template(self, _world: World, group: Group) -> PodTemplate | None:
        if not (isinstance(group, StatefulSet) and self.source.is_still(group)):
            return None
        return group.pod_template(self.ordinal, group.revision_for(self.ordinal))


class StatefulSetRolledOut(Event[StatefulSet]):
    """Written by the rollout controller."""

    revision: int
    hash: str

    def words(self) -> str:
        return f"Revision {self.revision} is rolled out: every pod runs it, and is available."

    def change(self, stateful_set: StatefulSet, at: Stamp) -> StatefulSet:
        return replace(stateful_set, rolled_out=self.hash, because=at.id)


Events = StatefulPodCreated | StatefulSetRolledOut
