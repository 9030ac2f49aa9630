"""RollingUpdate: replace old pods with new ones, a few at a time."""

from tidelog.services.rollout_controller.strategies.common import NextState, Sizes
from tidelog.services.rollout_controller.strategies.proportional_scaling import rescale
from tidelog.services.rollout_controller.strategies.surge_and_availability import roll
from tidelog.shared.rules.rollout_state import Family, Version


def move(family: Family) -> NextState:
    target = family.target
    if rescaled := rescale(family):
        return NextState(rescaled)
    if family.spec.paused and not family.aborted:
        return NextState(_paused_sizes(family))
    if target is None:
        return NextState({version: version.size for version in family.versions})
    return NextState(roll(family, target), reached=is_complete(family, target))


def is_complete(family: Family, new: Version) -> bool:
    return family.is_full(new) and not any(v.active for v in family.versions if v is not new)


def _paused_sizes(family: Family) -> Sizes:
    """Sizes do not change, except that the largest ReplicaSet makes up for a deleted one."""
    sizes = {version: version.size for version in family.versions}
    if total := sum(sizes.values()):
        sizes[max(sizes, key=sizes.__getitem__)] += max(0, family.replicas - total)
    return sizes
