"""Kubernetes' arithmetic for a rolling update, on plain numbers. Sets are listed oldest first."""

import math
from fractions import Fraction
from typing import NamedTuple

from tidelog.shared.model.workloads import RollingUpdate


class Limits(NamedTuple):
    replicas: int
    surge: int = 0
    unavailable: int = 0

    @property
    def most(self) -> int:
        return self.replicas + self.surge if self.replicas else 0

    @property
    def fewest_available(self) -> int:
        return self.replicas - self.unavailable


class Set(NamedTuple):
    size: int
    available: int = 0
    sized_under: int = 0
    """`Limits.most`, when it was given this size."""


def resolve(strategy: RollingUpdate | None, replicas: int) -> Limits:
    """Surge rounds up and unavailability down. If both come to nothing, one pod may be away."""
    if strategy is None:
        return Limits(replicas)
    surge = math.ceil(_pods(strategy.max_surge, replicas))
    unavailable = math.floor(_pods(strategy.max_unavailable, replicas))
    return Limits(replicas, surge, min(unavailable or int(surge == 0), replicas))


def _pods(amount: int | str, replicas: int) -> Fraction:
    if isinstance(amount, int):
        return Fraction(amount)
    return Fraction(int(amount.removesuffix("%")) * replicas, 100)


def roll(sets: list[Set], new: int, limits: Limits) -> list[int]:
    """One pass toward the set at index `new`: grow it if there is room, or else shrink the rest."""
    sizes = [each.size for each in sets]
    sizes[new] = min(limits.replicas, sizes[new] + max(0, limits.most - sum(sizes)))
    if sizes[new] != sets[new].size:
        return sizes
    old = [index for index in range(len(sets)) if index != new]

    # Old pods that are unavailable cost nothing to stop, but the new set's must not be made up for.
    budget = sum(sizes) - limits.fewest_available - (sets[new].size - sets[new].available)
    if budget <= 0:
        return sizes
    for index in old:
        cut = min(budget, sets[index].size - sets[index].available)
        sizes[index], budget = sizes[index] - cut, budget - cut

    spare = max(0, sum(each.available for each in sets) - limits.fewest_available)
    for index in old:
        cut = min(spare, sizes[index])
        sizes[index], spare = sizes[index] - cut, spare - cut
    return sizes


def spread(sets: list[Set], limits: Limits) -> list[int]:
    """Share a change of size among the sets in proportion, so a bad version gains no ground."""
    sizes = [each.size for each in sets]
    change = limits.most - sum(sizes)
    by_age = range(len(sets) - 1, -1, -1) if change > 0 else range(len(sets))
    largest_first = sorted((index for index in by_age if sizes[index]), key=lambda i: -sizes[i])
    left = change
    for index in largest_first:
        if left == 0:
            break
        share = Fraction(sets[index].size * limits.most, sets[index].sized_under or sum(sizes))
        step = math.floor(share + Fraction(1, 2)) - sets[index].size
        step = min(step, left) if change > 0 else max(step, left)
        sizes[index], left = sizes[index] + step, left - step
    sizes[largest_first[0]] = max(0, sizes[largest_first[0]] + left)
    return sizes
