"""A canary with traffic routing: the router splits the requests, and the sizes follow the weights.

Each version is sized for the larger of its current weight and its wanted weight. So pods are added
before their traffic arrives, and removed after it has left.
"""

from tidelog.services.rollout_controller.strategies import canary
from tidelog.services.rollout_controller.strategies.common import (
    NextState,
    Sizes,
    canary_scale,
    has_enough_pods,
    is_weight_frozen,
    max_fallback_weight,
    pods_for,
    point_services,
)
from tidelog.services.rollout_controller.strategies.scale_down_delay import (
    delayed_sizes,
    scale_down_times,
)
from tidelog.shared.model.network.service import HeaderRoute, Steering
from tidelog.shared.model.workloads.strategies import Canary
from tidelog.shared.rules.rollout_state import RolloutState, Version


def next_state(rollout: RolloutState, strategy: Canary, stable: Version) -> NextState:
    new, fixed = rollout.candidate, canary_scale(rollout)
    serving, share = _second_version(rollout, strategy, stable)
    current = share if serving is new else 0
    wanted = min(rollout.weight, current) if is_weight_frozen(rollout) else rollout.weight
    # Lowering the weight needs available stable pods. If the stable version is broken, stop
    # waiting for them after half the progress deadline, or its fix could never roll out.
    give_up_at = rollout.progress.since + rollout.spec.progress_deadline_seconds / 2
    lowest_possible = _lower_weight(rollout, strategy, stable, share, wanted)
    stuck = new is not None and lowest_possible > wanted and not rollout.spec.paused
    given_up = stuck and rollout.now >= give_up_at
    if given_up and wanted:
        wanted = lowest_possible
        if fixed:
            fixed = max(fixed, pods_for(rollout, lowest_possible))
    sizes = _sizes(rollout, strategy, stable, wanted, fixed)

    ready = new is not None and has_enough_pods(rollout, strategy, new, sizes[new])
    second: Version | None
    if serving and serving is not new:
        # An aborted or superseded canary returns all its traffic before a newer one gets any.
        second, weight = serving, _lower_weight(rollout, strategy, stable, share, 0)
        if new and new.available and ready and 0 < weight <= wanted:
            # Traffic that the stable version cannot take goes straight to the newer canary.
            second, weight = new, wanted
    elif wanted < share:
        second, weight = new, _lower_weight(rollout, strategy, stable, share, wanted)
    elif ready:
        second, weight = new, wanted
    else:
        second, weight = new, _weight_while_scaling_up(rollout, strategy, share)
    routes = _header_routes(rollout, strategy) if second is new else ()

    steering = point_services(
        rollout,
        rootService=stable,
        stableService=stable,
        canaryService=canary.canary_service_version(rollout, strategy, stable),
    )
    if second and second.available and (weight or routes):
        split = Steering(
            rollout.deployment.ref, stable.hash, second.hash, weight, strategy.out_of, routes
        )
        steering |= dict.fromkeys(strategy.split_services, split)
    if new:
        weight_reached = share == wanted or not sizes[new]
        skips_traffic = given_up and not wanted
        reached = ready and (skips_traffic or (weight_reached and serving in {new, None}))
    else:
        reached = rollout.is_full(stable) and serving is None
    roles = canary.roles(rollout, strategy, stable)
    wake_at = tuple(scale_down_times(rollout, strategy).values())
    if stuck:
        wake_at += (give_up_at,)
    return NextState(sizes, reached, steering, roles, wake_at)


def _sizes(
    rollout: RolloutState, strategy: Canary, stable: Version, wanted: int, fixed: int | None
) -> Sizes:
    """`wanted` is the canary's wanted weight, and `fixed` its size from setCanaryScale."""
    new = rollout.candidate
    serving, share = _second_version(rollout, strategy, stable)
    current = share if serving is new else 0
    sizes = delayed_sizes(rollout, scale_down_times(rollout, strategy))
    if serving:
        sizes[serving] = max(sizes.get(serving, 0), _size_for(rollout, strategy, share))
    if new:
        sizes[new] = _size_for(rollout, strategy, max(wanted, current)) if fixed is None else fixed
        if current > wanted:
            sizes[new] = max(sizes[new], min(new.size, pods_for(rollout, current)))
    least = min(rollout.weight, current) if strategy.dynamic_stable_scale else 0
    sizes[stable] = _size_for(rollout, strategy, strategy.out_of - least)
    return sizes


def _second_version(
    rollout: RolloutState, strategy: Canary, stable: Version
) -> tuple[Version | None, int]:
    """Which version has traffic beside the stable one now, and its weight."""
    steering = rollout.steering(strategy.split_services[0])
    if steering is None or not steering.weight:
        return None, 0
    second, weight = rollout.version(steering.canary), steering.weight
    if second in {None, stable}:
        return None, 0
    return second, weight * strategy.out_of // steering.out_of


def _size_for(rollout: RolloutState, strategy: Canary, weight: int) -> int:
    pods = pods_for(rollout, weight)
    if pods == 0:
        return 0
    return max(pods, min(strategy.min_pods_per_replica_set, rollout.replicas))


def _lower_weight(
    rollout: RolloutState, strategy: Canary, stable: Version, share: int, goal: int
) -> int:
    """Lower the canary's weight toward `goal`, as far as the stable pods can take the traffic.

    With dynamicStableScale, it goes down through the weights of the steps.
    """
    if not strategy.dynamic_stable_scale:
        return min(share, max(goal, strategy.out_of - max_fallback_weight(rollout, stable)))
    weights = {goal, *(step.set_weight or 0 for step in strategy.steps)}
    possible = (w for w in weights if stable.available >= pods_for(rollout, strategy.out_of - w))
    return min([share, *(weight for weight in possible if weight >= goal)])


def _weight_while_scaling_up(rollout: RolloutState, strategy: Canary, share: int) -> int:
    """Unchanged, except after the last step with dynamicStableScale, when it follows the pods."""
    new = rollout.candidate
    if not (new and strategy.dynamic_stable_scale and rollout.replicas) or rollout.step:
        return share
    return max(share, min(new.available, rollout.replicas) * strategy.out_of // rollout.replicas)


def _header_routes(rollout: RolloutState, strategy: Canary) -> tuple[HeaderRoute, ...]:
    """The latest setHeaderRoute for each name, in the order of managedRoutes."""
    steps = reversed(rollout.steps_reached)
    latest = {route.name: route for step in steps if (route := step.set_header_route)}
    managed = strategy.traffic_routing.managed_routes if strategy.traffic_routing else ()
    return tuple(route for each in managed if (route := latest.get(each.name)) and route.matches)
