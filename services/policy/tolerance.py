"""The tolerance: a metric that is close enough to its target causes no scaling."""

from typing import Literal

from tidelog.shared.model.scaling.metric_targets import Behavior


def within_tolerance(
    ratio: float, doubt: float, paces: Behavior
) -> Literal["", "tolerance", "noise"]:
    low, high = 1 - paces.scale_down.tolerance, 1 + paces.scale_up.tolerance
    if low <= ratio <= high:
        return "tolerance"
    return "noise" if ratio * (1 - doubt) <= high and ratio * (1 + doubt) >= low else ""
