"""AWS's AZRebalance: which pods should move to even out the zones. pod_moves.py moves them."""

from collections import Counter

from tidelog.services.group_manager.group_state import GroupState
from tidelog.services.group_manager.termination_order import termination_order
from tidelog.shared.model.compute.pod import Pod


def pods_in_overfull_zones(state: GroupState, destination: str | None) -> list[Pod]:
    """The pods that should move to the zone `destination`, in termination order.

    A zone is overfull if the group no longer lists it, or it has at least two more pods.
    """
    sizes = Counter(pod.zone for pod in state.members)
    overfull = {
        zone
        for zone, size in sizes.items()
        if zone not in state.group.spec.zones or size > sizes[destination] + 1
    }
    if not overfull:
        return []
    return [pod for pod in termination_order(state) if pod.zone in overfull]
