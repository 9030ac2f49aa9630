"""The group manager's part in the Recreate strategy: two versions never run at the same time."""

from tidelog.services.group_manager.group_state import GroupState
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.workloads.strategies import Recreate
from tidelog.shared.model.world import World


def recreate_siblings(world: World, group: Group) -> list[Group]:
    """The other ReplicaSets of the group's Deployment, if its strategy is Recreate."""
    top = world.top_level(group)
    if not (isinstance(top, Deployment) and isinstance(top.strategy, Recreate)):
        return []
    return [other for other in world.children(Group, top.uid) if other.uid != group.uid]


def waits_for_old_pods(state: GroupState) -> bool:
    """The rollout controller waits too, but cannot see pods whose creation is not yet committed."""
    world = state.world
    emptied = (other for other in recreate_siblings(world, state.group) if not other.size.desired)
    return any(not pod.finished for other in emptied for pod in world.pods_of(other))
