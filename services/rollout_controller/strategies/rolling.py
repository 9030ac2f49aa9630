"""A rolling update: new pods come as surge allows, and old ones go as availability does."""

import math
from fractions import Fraction
from itertools import permutations

from tidelog.services.rollout_controller.strategies.move import Move, Sizes
from tidelog.shared.rules.rollout_state import Family, Version


def move(family: Family) -> Move:
    target = family.target
    if rescaled := _follow_size(family):
        return Move(rescaled)
    if family.spec.paused and not family.aborted:
        return Move(_hold(family))
    if target is None:
        return Move({version: version.size for version in family.versions})
    return Move(_roll(family, target), arrived=has_replaced_the_rest(family, target))


def has_replaced_the_rest(family: Family, new: Version) -> bool:
    return family.is_full(new) and not any(v.active for v in family.versions if v is not new)


def _hold(family: Family) -> Sizes:
    """A pause keeps the sizes, but the largest set makes up for one that has been deleted."""
    sizes = {version: version.size for version in family.versions}
    if total := sum(sizes.values()):
        sizes[max(sizes, key=sizes.__getitem__)] += max(0, family.replicas - total)
    return sizes


def _roll(family: Family, new: Version) -> Sizes:
    """One pass: grow the new set if there is room, or else shrink the rest, oldest first."""
    limits, sizes = family.limits, {version: version.size for version in family.versions}
    sizes[new] = min(limits.replicas, new.size + max(0, limits.most - sum(sizes.values())))
    if sizes[new] != new.size:
        return sizes
    # Old pods that are unavailable cost nothing to stop, but the new set's must not be made up for.
    budget = sum(sizes.values()) - limits.fewest_available - (new.size - new.available)
    if budget <= 0:
        return sizes
    return sizes | shrink(family, [v for v in family.versions if v is not new], budget)


def shrink(family: Family, old: list[Version], most_unavailable: int) -> Sizes:
    """Take away some unavailable pods, then as many available ones as can be spared."""
    sizes, budget = {}, most_unavailable
    for version in old:
        cut = min(budget, version.size - version.available)
        sizes[version], budget = version.size - cut, budget - cut
    spare = max(0, sum(v.available for v in family.versions) - family.limits.fewest_available)
    for version in old:
        cut = min(spare, sizes[version])
        sizes[version], spare = sizes[version] - cut, spare - cut
    return sizes


def _follow_size(family: Family) -> Sizes:
    """Pass a change of size on to the sets, at any stage. It is empty if there was none."""
    replicas, target = family.replicas, family.target
    in_use = [version for version in family.versions if version.size]
    if not in_use:
        return {target: replicas} if target and replicas else {}
    if all(version.revision.replicas == replicas for version in in_use):
        return {}
    if len(in_use) == 1:
        return {in_use[0]: replicas}
    if target and family.is_full(target):
        return {target: replicas}
    return _spare_the_available(_spread(in_use, family.limits.most), family.limits.fewest_available)


def _spare_the_available(sizes: Sizes, fewest: int) -> Sizes:
    """Where a fair share would leave too few pods available, unavailable ones go instead."""
    short = fewest - sum(min(size, version.available) for version, size in sizes.items())
    for keeper, giver in permutations(sizes, 2):
        moved = max(0, min(short, keeper.available - sizes[keeper], sizes[giver] - giver.available))
        sizes[keeper], sizes[giver] = sizes[keeper] + moved, sizes[giver] - moved
        short -= moved
    return sizes


def _spread(in_use: list[Version], most: int) -> Sizes:
    """Share a change of size among the sets in proportion, so a bad version gains no ground."""
    sizes, total = {}, sum(version.size for version in in_use)
    left = change = most - total
    largest_first = sorted(reversed(in_use) if change > 0 else in_use, key=lambda v: -v.size)
    for version in largest_first:
        share = Fraction(version.size * most, version.revision.max_replicas or total)
        step = math.floor(share + Fraction(1, 2)) - version.size if left else 0
        step = min(step, left) if change > 0 else max(step, left)
        sizes[version], left = version.size + step, left - step
    sizes[largest_first[0]] = max(0, sizes[largest_first[0]] + left)
    return sizes
