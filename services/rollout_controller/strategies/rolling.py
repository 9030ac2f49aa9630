"""RollingUpdate: replace old pods with new ones, a few at a time."""

from tidelog.services.rollout_controller.strategies.common import NextState, Sizes
from tidelog.services.rollout_controller.strategies.proportional_scaling import rescale
from tidelog.services.rollout_controller.strategies.surge_and_availability import roll
from tidelog.shared.rules.rollout_state import RolloutState, Version


def next_state(rollout: RolloutState) -> NextState:
    target = rollout.target
    if rescaled := rescale(rollout):
        return NextState(rescaled)
    if rollout.spec.paused and not rollout.aborted:
        return NextState(_paused_sizes(rollout))
    if target is None:
        return NextState({version: version.size for version in rollout.versions})
    return NextState(roll(rollout, target), reached=is_complete(rollout, target))


def is_complete(rollout: RolloutState, new: Version) -> bool:
    return rollout.is_full(new) and not any(v.active for v in rollout.versions if v is not new)


def _paused_sizes(rollout: RolloutState) -> Sizes:
    """Sizes do not change, except that the largest ReplicaSet makes up for a deleted one."""
    sizes = {version: version.size for version in rollout.versions}
    if total := sum(sizes.values()):
        sizes[max(sizes, key=sizes.__getitem__)] += max(0, rollout.replicas - total)
    return sizes
