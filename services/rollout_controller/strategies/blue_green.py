"""Blue/green: the new version comes up whole beside the old, and then gets all traffic at once.

Its order of events is `BlueGreen.all_steps`.
"""

from tidelog.services.rollout_controller.strategies.move import (
    Move,
    can_take_back,
    fixed_size,
    is_halted,
    kept_sizes,
    lingering,
    point,
    served_by,
)
from tidelog.shared.model.workloads.strategies import BlueGreen
from tidelog.shared.rules.rollout_state import Family, Version


def move(family: Family, strategy: BlueGreen, stable: Version) -> Move:
    new, newest, fixed = family.candidate, family.latest or stable, fixed_size(family)
    active = served_by(family, strategy.active_service) or stable
    ends = lingering(family, strategy)
    sizes = kept_sizes(family, ends)
    if new:
        sizes[new] = family.replicas if fixed is None else fixed
    # The stable version stays whole until the very end, so that an abort is only a switch.
    sizes |= {stable: family.replicas, active: family.replicas}

    heir = new if new and family.weight and (active is new or not is_halted(family)) else stable
    fit = can_take_back(family, stable) == strategy.out_of or stable.available >= active.available
    if family.is_full(heir) or (heir is stable and stable.available and fit):
        serving = heir
    elif stable.available and not active.available:
        serving = stable
    else:
        serving = active

    goal = new or stable
    arrived = goal.size == goal.available == sizes[goal] and active is heir
    return Move(
        sizes,
        arrived,
        point(family, activeService=serving, previewService=newest),
        {newest: strategy.preview_metadata, active: strategy.active_metadata},
        tuple(ends.values()),
    )
