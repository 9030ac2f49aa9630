"""A canary with traffic routing: the router splits the requests, and the sizes follow from that.

Each version is sized for the larger of the share that it should have and the share that it has.
So pods come before their traffic does, and go after it.
"""

from tidelog.services.rollout_controller.strategies import canary
from tidelog.services.rollout_controller.strategies.move import (
    Move,
    can_take_back,
    fixed_size,
    has_its_pods,
    is_halted,
    kept_sizes,
    lingering,
    pods_for,
    point,
)
from tidelog.shared.model.network.service import HeaderRoute, Steering
from tidelog.shared.model.workloads.strategies import Canary
from tidelog.shared.rules.rollout_state import Family, Version


def move(family: Family, strategy: Canary, stable: Version) -> Move:
    new, fixed = family.candidate, fixed_size(family)
    serving, share = _second_version(family, strategy, stable)
    held = share if serving is new else 0
    wanted = min(family.weight, held) if is_halted(family) else family.weight
    # A broken stable version must not hold up its own fix for ever.
    patience_ends = family.progress.since + family.spec.progress_deadline_seconds / 2
    left_over = _lower(family, strategy, stable, share, wanted)
    stuck = new is not None and left_over > wanted and not family.spec.paused
    given_up = stuck and family.now >= patience_ends
    if given_up and wanted:
        wanted, fixed = left_over, fixed and max(fixed, pods_for(family, left_over))
    ends = lingering(family, strategy)
    sizes = kept_sizes(family, ends)
    if serving:
        sizes[serving] = max(sizes.get(serving, 0), _size_for(family, strategy, share))
    if new:
        sizes[new] = _size_for(family, strategy, max(wanted, held)) if fixed is None else fixed
        if held > wanted:
            sizes[new] = max(sizes[new], min(new.size, pods_for(family, held)))
    least = min(family.weight, held) if strategy.dynamic_stable_scale else 0
    sizes[stable] = _size_for(family, strategy, strategy.out_of - least)

    ready = new is not None and has_its_pods(family, strategy, new, sizes[new])
    second: Version | None
    if serving and serving is not new:
        # An aborted or overtaken canary gives all its traffic back before another gets any.
        second, weight = serving, _lower(family, strategy, stable, share, 0)
        if new and new.available and ready and 0 < weight <= wanted:
            # What the stable version cannot take back must not hold up the fix for it.
            second, weight = new, wanted
    elif wanted < share:
        second, weight = new, _lower(family, strategy, stable, share, wanted)
    else:
        second, weight = new, wanted if ready else _while_it_grows(family, strategy, share)
    routes = _routes(family, strategy) if second is new else ()

    steering = point(
        family, stableService=stable, canaryService=canary.tried(family, strategy, stable)
    )
    if second and second.available and (weight or routes):
        steering[strategy.stable_service] = Steering(
            family.deployment.ref, stable.hash, second.hash, weight, strategy.out_of, routes
        )
    if new:
        has_its_traffic = share == wanted or not sizes[new]
        needs_none = given_up and not wanted
        arrived = ready and (needs_none or (has_its_traffic and serving in {new, None}))
    else:
        arrived = family.is_full(stable) and serving is None
    roles = canary.roles(family, strategy, stable)
    return Move(sizes, arrived, steering, roles, (*ends.values(), *[patience_ends] * stuck))


def _second_version(
    family: Family, strategy: Canary, stable: Version
) -> tuple[Version | None, int]:
    """Which version has traffic beside the stable one now, and its weight."""
    steering = family.steering(strategy.stable_service)
    if steering is None or not steering.weight:
        return None, 0
    second, weight = family.version(steering.canary), steering.weight
    if second in {None, stable}:
        return None, 0
    return second, weight * strategy.out_of // steering.out_of


def _size_for(family: Family, strategy: Canary, weight: int) -> int:
    pods = pods_for(family, weight)
    return pods and max(pods, min(strategy.min_pods_per_replica_set, family.replicas))


def _lower(family: Family, strategy: Canary, stable: Version, share: int, goal: int) -> int:
    """Traffic goes back as the stable version can carry it, by way of the steps' weights."""
    if not strategy.dynamic_stable_scale:
        return min(share, max(goal, strategy.out_of - can_take_back(family, stable)))
    stops = {goal, *(step.set_weight or 0 for step in strategy.steps)}
    carried = (w for w in stops if stable.available >= pods_for(family, strategy.out_of - w))
    return min([share, *(weight for weight in carried if weight >= goal)])


def _while_it_grows(family: Family, strategy: Canary, share: int) -> int:
    """The weight holds. After the last step, it follows the pods if the stable set is to shrink."""
    new = family.candidate
    if not (new and strategy.dynamic_stable_scale and family.replicas) or family.step:
        return share
    return max(share, min(new.available, family.replicas) * strategy.out_of // family.replicas)


def _routes(family: Family, strategy: Canary) -> tuple[HeaderRoute, ...]:
    """The latest word on each header route, in the order of managedRoutes."""
    steps = reversed(family.steps_reached)
    latest = {route.name: route for step in steps if (route := step.set_header_route)}
    managed = strategy.traffic_routing.managed_routes if strategy.traffic_routing else ()
    return tuple(route for each in managed if (route := latest.get(each.name)) and route.matches)
