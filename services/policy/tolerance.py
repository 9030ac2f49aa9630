"""The tolerance: a metric that is close enough to its target causes no scaling."""

from typing import Literal

from tidelog.shared.model.scaling.metric_targets import Behavior


def within_tolerance(
    ratio: float, noise_margin: float, scaling_behavior: Behavior
) -> Literal["", "tolerance", "noise"]:
    low, high = 1 - scaling_behavior.scale_down.tolerance, 1 + scaling_behavior.scale_up.tolerance
    if low <= ratio <= high:
        return "tolerance"
    return (
        "noise" if ratio * (1 - noise_margin) <= high and ratio * (1 + noise_margin) >= low else ""
    )
