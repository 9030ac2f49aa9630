"""Scaling rate limits: an HPA's `behavior` policies, in pods or percent per period."""

from collections.abc import Sequence
from math import ceil
from typing import Literal

from tidelog.shared.model.base import Instant
from tidelog.shared.model.scaling.metric_targets import Behavior, Rate
from tidelog.shared.model.scaling.steps_and_reasons import RateLimited, Steps
from tidelog.shared.model.workloads.group import Change


def limit_rate(
    wanted: int, size: int, scaling_behavior: Behavior, changes: Sequence[Change], now: Instant
) -> Steps:
    direction: Literal["up", "down"] = "up" if wanted > size else "down"
    scaling_rules, sign = (
        (scaling_behavior.scale_up, 1) if wanted > size else (scaling_behavior.scale_down, -1)
    )
    if wanted != size and scaling_rules.select_policy == "Disabled":
        return (RateLimited(size, direction, until=None),)
    if not scaling_rules.policies:
        return ()
    choose = max if scaling_rules.select_policy == "Max" else min
    reach, until = choose(
        (_furthest_size(rate, sign, size, changes, now) for rate in scaling_rules.policies),
        key=lambda found: sign * found[0],
    )
    # A limit never reverses the direction.
    allowed = max(size, reach, scaling_rules.always_allowed_size) if sign > 0 else min(size, reach)
    return (RateLimited(allowed, direction, until),) if sign * wanted > sign * allowed else ()


def rate_limit_ends(scaling_behavior: Behavior, changes: Sequence[Change]) -> list[Instant]:
    """When each past change stops counting against each limit."""
    rates = (*scaling_behavior.scale_up.policies, *scaling_behavior.scale_down.policies)
    return [_counts_until(change, rate) for rate in rates for change in changes]


def _counts_until(change: Change, rate: Rate) -> Instant:
    """Half a second early, as a change is made just after the reading that asked for it."""
    return change.time + rate.period_seconds - 0.5


def _furthest_size(
    rate: Rate, sign: int, size: int, changes: Sequence[Change], now: Instant
) -> tuple[int, Instant]:
    """The furthest size that one limit allows, and when it will next allow more."""
    recent = [change for change in changes if now < _counts_until(change, rate)]
    # Any percentage of no pods is none, so a target that has just woken counts from one.
    base = max(1, size - sum(change.pods for change in recent))
    until = (recent[0].time if recent else now) + rate.period_seconds
    if rate.type == "Pods":
        return base + sign * rate.value, until
    scaled = base * (100 + sign * rate.value) / 100
    return ceil(scaled) if sign > 0 else int(scaled), until
