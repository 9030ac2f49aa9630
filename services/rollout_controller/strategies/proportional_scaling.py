"""Scaling during a rollout: as in Kubernetes, the ReplicaSets share the change in proportion."""

import math
from fractions import Fraction
from itertools import permutations

from tidelog.services.rollout_controller.strategies.common import Sizes
from tidelog.shared.rules.rollout_state import RolloutState, Version


def rescale(rollout: RolloutState) -> Sizes:
    """The ReplicaSets' sizes after a change of `replicas`, or nothing if it has not changed."""
    replicas, target = rollout.replicas, rollout.target
    in_use = [version for version in rollout.versions if version.size]
    if not in_use:
        return {target: replicas} if target and replicas else {}
    if all(version.revision.replicas == replicas for version in in_use):
        return {}
    if len(in_use) == 1:
        return {in_use[0]: replicas}
    if target and rollout.is_full(target):
        return {target: replicas}
    return _keep_available(
        _scale_proportionally(in_use, rollout.limits.most), rollout.limits.fewest_available
    )


def _keep_available(sizes: Sizes, fewest: int) -> Sizes:
    """If proportional sizes would leave too few pods available, remove unavailable ones instead."""
    missing = fewest - sum(min(size, version.available) for version, size in sizes.items())
    for receiver, donor in permutations(sizes, 2):
        moved = max(
            0, min(missing, receiver.available - sizes[receiver], sizes[donor] - donor.available)
        )
        sizes[receiver], sizes[donor] = sizes[receiver] + moved, sizes[donor] - moved
        missing -= moved
    return sizes


def _scale_proportionally(in_use: list[Version], most: int) -> Sizes:
    """Keep each ReplicaSet's share the same, so that scaling does not spread a bad version."""
    sizes, total = {}, sum(version.size for version in in_use)
    remaining = change = most - total
    largest_first = sorted(reversed(in_use) if change > 0 else in_use, key=lambda v: -v.size)
    for version in largest_first:
        share = Fraction(version.size * most, version.revision.max_replicas or total)
        step = math.floor(share + Fraction(1, 2)) - version.size if remaining else 0
        step = min(step, remaining) if change > 0 else max(step, remaining)
        sizes[version], remaining = version.size + step, remaining - step
    sizes[largest_first[0]] = max(0, sizes[largest_first[0]] + remaining)
    return sizes
