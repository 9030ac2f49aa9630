"""Blue/green: the new version starts at full size beside the old, then gets all traffic at once.

The sequence of steps is `BlueGreen.all_steps`.
"""

from tidelog.services.rollout_controller.strategies.common import (
    NextState,
    canary_scale,
    is_weight_frozen,
    max_fallback_weight,
    point_services,
    version_behind,
)
from tidelog.services.rollout_controller.strategies.scale_down_delay import (
    delayed_sizes,
    scale_down_times,
)
from tidelog.shared.model.workloads.strategies import BlueGreen
from tidelog.shared.rules.rollout_state import RolloutState, Version


def next_state(rollout: RolloutState, strategy: BlueGreen, stable: Version) -> NextState:
    new, newest, fixed = rollout.candidate, rollout.latest or stable, canary_scale(rollout)
    active = version_behind(rollout, strategy.active_service) or stable
    ends = scale_down_times(rollout, strategy)
    sizes = delayed_sizes(rollout, ends)
    if new:
        sizes[new] = rollout.replicas if fixed is None else fixed
    # The stable version keeps its full size until the end, so an abort only switches traffic.
    sizes |= {stable: rollout.replicas, active: rollout.replicas}

    # The version that should be active. It gets the traffic only once it can carry it.
    wanted = stable
    is_held = is_weight_frozen(rollout) or (rollout.idle and not rollout.proven)
    if new and rollout.weight and (active is new or not is_held):
        wanted = new
    can_fall_back = (
        max_fallback_weight(rollout, stable) == strategy.out_of
        or stable.available >= active.available
    )
    if rollout.is_full(wanted) or (wanted is stable and stable.available and can_fall_back):
        serving = wanted
    elif stable.available and not active.available:
        serving = stable
    else:
        serving = active

    goal = new or stable
    reached = goal.size == goal.available == sizes[goal] and active is wanted
    return NextState(
        sizes,
        reached,
        point_services(rollout, activeService=serving, previewService=newest),
        {newest: strategy.preview_metadata, active: strategy.active_metadata},
        tuple(ends.values()),
    )
