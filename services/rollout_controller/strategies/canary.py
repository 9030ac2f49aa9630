"""A canary with no traffic routing: each version's share of the pods is its share of requests."""

import math
from fractions import Fraction

from tidelog.services.rollout_controller.strategies import rolling
from tidelog.services.rollout_controller.strategies.common import (
    NextState,
    Sizes,
    has_enough_pods,
    is_weight_frozen,
    point_services,
    version_behind,
)
from tidelog.services.rollout_controller.strategies.surge_and_availability import scale_down_old
from tidelog.shared.model.compute.pod_template import PodMetadata
from tidelog.shared.model.workloads.strategies import Canary, Limits
from tidelog.shared.rules.rollout_state import RolloutState, Version


def next_state(rollout: RolloutState, strategy: Canary, stable: Version) -> NextState:
    new = rollout.latest or stable
    canary_size, stable_size = split_replicas(rollout.limits, rollout.weight)
    if is_weight_frozen(rollout) and canary_size > new.size:
        canary_size, stable_size = new.size, max(stable_size, rollout.replicas - new.size)
    if new is stable or (rollout.spec.paused and rollout.candidate and not rollout.step):
        sizes = rolling.next_state(rollout).sizes
    else:
        sizes = step_toward(rollout, {stable: stable_size, new: canary_size})
    if rollout.step:
        others = (v for v in rollout.versions if v not in {stable, new})
        reached = (
            has_enough_pods(rollout, strategy, new, canary_size)
            and stable.size == stable.active == stable_size
            and not any(version.size for version in others)
        )
    else:
        reached = rolling.is_complete(rollout, new)
    wanted = stable
    if rollout.candidate and rollout.replicas > 0 and stable_size == 0:
        wanted = rollout.candidate
    main = _switch_when_ready(version_behind(rollout, strategy.stable_service), wanted, sizes)
    steering = point_services(
        rollout, stableService=main, canaryService=canary_service_version(rollout, strategy, main)
    )
    return NextState(sizes, reached, steering, roles(rollout, strategy, stable))


def split_replicas(limits: Limits, weight: int) -> tuple[int, int]:
    """The numbers of canary and stable pods whose ratio is closest to the weight."""
    replicas, share = limits.replicas, Fraction(weight, 100)
    if replicas == 0:
        return 0, 0
    high, low = math.ceil(replicas * share), math.floor(replicas * share)
    # At weights from 1 to 99, both versions get a pod, unless only one pod is allowed in all.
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


def step_toward(rollout: RolloutState, goals: Sizes) -> Sizes:
    """One step toward the stable and canary sizes, within maxSurge and maxUnavailable."""
    (stable, new), limits = goals, rollout.limits
    sizes = {version: version.size for version in rollout.versions}
    for version in (stable, new):
        room = limits.most - sum(sizes.values())
        sizes[version] += max(0, min(room, goals[version] - version.size))

    others = [version for version in rollout.versions if version not in goals]
    reduced = sizes | scale_down_old(rollout, others, sum(version.size for version in others))
    if reduced != sizes:
        return reduced

    # Scale down the shrinking version first. Its own unready pods do not block that.
    shrinking, growing = (new, stable) if goals[new] < new.size else (stable, new)
    needed = limits.fewest_available - sum(version.available for version in others)
    sizes[shrinking] = min(sizes[shrinking], max(goals[shrinking], needed - growing.available))
    needed -= min(sizes[shrinking], shrinking.available)
    excess = sum(sizes.values()) - limits.most
    sizes[growing] = min(
        sizes[growing], max(sizes[growing] - excess, min(needed, growing.available), 0)
    )
    return sizes


def _switch_when_ready(current: Version | None, wanted: Version, sizes: Sizes) -> Version:
    """A Service switches once the wanted version has as many available pods as the current one."""
    if current is None:
        return wanted
    kept = min(sizes.get(current, 0), current.available)
    if wanted.available >= kept and (wanted.available or not sizes.get(current)):
        return wanted
    return current


def canary_service_version(rollout: RolloutState, strategy: Canary, main: Version) -> Version:
    """The canary Service stays on a canary that becomes unready, so that analysis sees it fail."""
    new = rollout.candidate
    already_selected = new and new.size and version_behind(rollout, strategy.canary_service) is new
    return new if new and (new.available or already_selected) else main


def roles(
    rollout: RolloutState, strategy: Canary, stable: Version
) -> dict[Version, PodMetadata | None]:
    return {rollout.latest or stable: strategy.canary_metadata, stable: strategy.stable_metadata}
