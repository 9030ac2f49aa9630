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
from tidelog.shared.rules.rollout_state import Family, Version


def move(family: Family, strategy: BlueGreen, stable: Version) -> NextState:
    new, newest, fixed = family.candidate, family.latest or stable, canary_scale(family)
    active = version_behind(family, strategy.active_service) or stable
    ends = scale_down_times(family, strategy)
    sizes = delayed_sizes(family, ends)
    if new:
        sizes[new] = family.replicas if fixed is None else fixed
    # The stable version keeps its full size until the end, so an abort only switches traffic.
    sizes |= {stable: family.replicas, active: family.replicas}

    # The version that should be active. It gets the traffic only once it can carry it.
    wanted = stable
    if new and family.weight and (active is new or not is_weight_frozen(family)):
        wanted = new
    can_fall_back = (
        max_fallback_weight(family, stable) == strategy.out_of
        or stable.available >= active.available
    )
    if family.is_full(wanted) or (wanted is stable and stable.available and can_fall_back):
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
        point_services(family, activeService=serving, previewService=newest),
        {newest: strategy.preview_metadata, active: strategy.active_metadata},
        tuple(ends.values()),
    )
