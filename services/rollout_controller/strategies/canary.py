"""A canary with no traffic routing: each version's share of the pods is its share of requests."""

import math
from fractions import Fraction

from tidelog.services.rollout_controller.strategies import rolling
from tidelog.services.rollout_controller.strategies.move import (
    Move,
    Sizes,
    has_its_pods,
    is_halted,
    point,
    served_by,
)
from tidelog.shared.model.compute.pod_template import PodMetadata
from tidelog.shared.model.workloads.strategies import Canary, Limits
from tidelog.shared.rules.rollout_state import Family, Version


def move(family: Family, strategy: Canary, stable: Version) -> Move:
    new = family.latest or stable
    canary_size, stable_size = split(family.limits, family.weight)
    if is_halted(family) and canary_size > new.size:
        canary_size, stable_size = new.size, max(stable_size, family.replicas - new.size)
    if new is stable or (family.spec.paused and family.candidate and not family.step):
        sizes = rolling.move(family).sizes
    else:
        sizes = approach(family, {stable: stable_size, new: canary_size})
    if family.step:
        others = (v for v in family.versions if v not in {stable, new})
        arrived = (
            has_its_pods(family, strategy, new, canary_size)
            and stable.size == stable.active == stable_size
            and not any(version.size for version in others)
        )
    else:
        arrived = rolling.has_replaced_the_rest(family, new)
    heir = family.candidate if family.candidate and family.replicas > stable_size == 0 else stable
    main = _hand_over(served_by(family, strategy.stable_service), heir, sizes)
    steering = point(family, stableService=main, canaryService=tried(family, strategy, main))
    return Move(sizes, arrived, steering, roles(family, strategy, stable))


def split(limits: Limits, weight: int) -> tuple[int, int]:
    """The canary's and the stable version's pods, in the ratio that is nearest to a percentage."""
    replicas, share = limits.replicas, Fraction(weight, 100)
    if replicas == 0:
        return 0, 0
    high, low = math.ceil(replicas * share), math.floor(replicas * share)
    # Between 0 and 100, neither version goes without a pod, unless there can be only one.
    may_be_empty = weight in {0, 100} or limits.most == 1
    options = []
    for total in range(replicas, min(replicas + 1, limits.most) + 1):
        if high < total or may_be_empty:
            options.append((high, total))
        if (low > 0 or may_be_empty) and total * share % 1 != Fraction(1, 2):
            options.append((low, total))
    # A tie rounds up, unless that would leave the stable version no pod and there is no surge.
    options = options or [(low, replicas)]
    canary, total = min(options, key=lambda option: abs(Fraction(*option) - share))
    return canary, total - canary


def approach(family: Family, goals: Sizes) -> Sizes:
    """One pass toward the goals of the stable version and the canary, within the limits."""
    (stable, new), limits = goals, family.limits
    sizes = {version: version.size for version in family.versions}
    for version in (stable, new):
        room = limits.most - sum(sizes.values())
        sizes[version] += max(0, min(room, goals[version] - version.size))

    others = [version for version in family.versions if version not in goals]
    emptier = sizes | rolling.shrink(family, others, sum(version.size for version in others))
    if emptier != sizes:
        return emptier

    # The side that is giving way goes first, and its own unready pods do not hold it up.
    giving, taking = (new, stable) if goals[new] < new.size else (stable, new)
    needed = limits.fewest_available - sum(version.available for version in others)
    sizes[giving] = min(sizes[giving], max(goals[giving], needed - taking.available))
    needed -= min(sizes[giving], giving.available)
    excess = sum(sizes.values()) - limits.most
    sizes[taking] = min(
        sizes[taking], max(sizes[taking] - excess, min(needed, taking.available), 0)
    )
    return sizes


def _hand_over(holder: Version | None, heir: Version, sizes: Sizes) -> Version:
    """A Service changes version once the heir has as many pods to serve it as the holder keeps."""
    if holder is None:
        return heir
    kept = min(sizes.get(holder, 0), holder.available)
    return heir if heir.available >= kept and (heir.available or not sizes.get(holder)) else holder


def tried(family: Family, strategy: Canary, main: Version) -> Version:
    """The canary Service's version. It stays with a canary that falters, so that this shows."""
    new = family.candidate
    holds = new and new.size and served_by(family, strategy.canary_service) is new
    return new if new and (new.available or holds) else main


def roles(family: Family, strategy: Canary, stable: Version) -> dict[Version, PodMetadata | None]:
    return {family.latest or stable: strategy.canary_metadata, stable: strategy.stable_metadata}
