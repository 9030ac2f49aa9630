"""What a policy's adjustment does to a size, before any bound."""

from tidelog.shared.model.scaling.policy import PolicySpec
from tidelog.shared.model.scaling.steps_and_reasons import Adjusted, Steps, Widened


def whole_change(change: float) -> int:
    """Round toward zero as AWS does, except that a nonzero change is at least one pod."""
    if 0 < abs(change) < 1:
        return 1 if change > 0 else -1
    return int(change)


def adjust(policy: PolicySpec, amount: int, start: int) -> Steps:
    assert policy.adjustment_type
    change = {
        "ChangeInCapacity": amount,
        "ExactCapacity": amount - start,
        "PercentChangeInCapacity": whole_change(start * amount / 100),
    }[policy.adjustment_type]
    steps: Steps = (Adjusted(start + change, policy.adjustment_type, amount, start),)
    magnitude = policy.min_adjustment_magnitude or 0
    if (amount or policy.zero_shrinks) and abs(change) < magnitude:
        steps += (Widened(start + (magnitude if amount > 0 else -magnitude), magnitude),)
    return steps
