"""maxSurge limits how fast new pods are added, and maxUnavailable how fast old ones are removed.

The limits themselves come from the strategy's `limits` method, in
shared/model/workloads/strategies.py.
"""

from tidelog.services.rollout_controller.strategies.common import Sizes
from tidelog.shared.rules.rollout_state import RolloutState, Version


def roll(rollout: RolloutState, new: Version) -> Sizes:
    """Scale up the new ReplicaSet if maxSurge allows, or else scale down the old, oldest first."""
    limits, sizes = rollout.limits, {version: version.size for version in rollout.versions}
    sizes[new] = min(limits.replicas, new.size + max(0, limits.most - sum(sizes.values())))
    if sizes[new] != new.size:
        return sizes
    # Unavailable new pods use up the budget, so a broken version cannot replace all old pods.
    budget = sum(sizes.values()) - limits.fewest_available - (new.size - new.available)
    if budget <= 0:
        return sizes
    return sizes | scale_down_old(rollout, [v for v in rollout.versions if v is not new], budget)


def scale_down_old(rollout: RolloutState, old: list[Version], cleanup_budget: int) -> Sizes:
    """Remove unavailable pods first, then as many available ones as maxUnavailable allows."""
    sizes, budget = {}, cleanup_budget
    for version in old:
        cut = min(budget, version.size - version.available)
        sizes[version], budget = version.size - cut, budget - cut
    spare = max(0, sum(v.available for v in rollout.versions) - rollout.limits.fewest_available)
    for version in old:
        cut = min(spare, sizes[version])
        sizes[version], spare = sizes[version] - cut, spare - cut
    return sizes
