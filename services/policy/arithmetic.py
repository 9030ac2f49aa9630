"""From a size and an adjustment to a new size, a step at a time."""

from tidelog.shared.model.policies import Adjusted, Bounded, PolicySpec, Steps, Widened
from tidelog.shared.model.workloads import Size


def whole_change(change: float) -> int:
    """Round toward zero, but never to nothing."""
    return int(change) or (change > 0) - (change < 0)


def wish(policy: PolicySpec, size: Size, limit: int) -> Steps:
    """The working of one run. The last step has the size to ask for."""
    start, amount = size.desired, policy.scaling_adjustment
    change = {
        "ChangeInCapacity": amount,
        "ExactCapacity": amount - start,
        "PercentChangeInCapacity": whole_change(start * amount / 100),
    }[policy.adjustment_type]
    steps: Steps = (Adjusted(start + change, policy.adjustment_type, amount, start),)

    magnitude = policy.min_adjustment_magnitude or 0
    if amount and abs(change) < magnitude:
        steps += (Widened(start + (magnitude if amount > 0 else -magnitude), magnitude),)

    # A policy's own bounds only stop it. They never turn a step down into a step up, or back.
    lowest = max(size.minimum, min(policy.min_replicas or 0, start))
    if steps[-1].size < lowest:
        steps += (Bounded(lowest, "minimum"),)
    own_highest = None if policy.max_replicas is None else max(policy.max_replicas, start)
    for highest in (own_highest, size.maximum):
        if highest is not None and steps[-1].size > highest:
            steps += (Bounded(highest, "maximum"),)
    if steps[-1].size > max(limit, start):
        steps += (Bounded(max(limit, start), "limit on pods"),)
    return steps
