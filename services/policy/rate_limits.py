"""How fast an autoscaler's wish may come true."""

from collections.abc import Sequence
from math import ceil
from typing import Literal

from tidelog.shared.model.base import Instant
from tidelog.shared.model.log.inputs import Recall
from tidelog.shared.model.scaling.metric_targets import Behavior, Rate
from tidelog.shared.model.scaling.steps_and_reasons import RateLimited, Stabilized, Steps
from tidelog.shared.model.workloads.group import Change


def stabilize(wish: int, size: int, paces: Behavior, recall: Recall) -> Steps:
    """It moves only as far as every wish in that direction's window has asked for."""
    if wish > size and (lowest := recall.lowest) and lowest.size < wish:
        window = paces.scale_up.stabilization_window_seconds
        return (Stabilized(max(size, lowest.size), "up", window, lowest.until),)
    if wish < size and (highest := recall.highest) and highest.size > wish:
        window = paces.scale_down.stabilization_window_seconds
        return (Stabilized(min(size, highest.size), "down", window, highest.until),)
    return ()


def limit_rate(
    wish: int, size: int, paces: Behavior, changes: Sequence[Change], now: Instant
) -> Steps:
    direction: Literal["up", "down"] = "up" if wish > size else "down"
    pace, sign = (paces.scale_up, 1) if wish > size else (paces.scale_down, -1)
    if wish != size and pace.select_policy == "Disabled":
        return (RateLimited(size, direction, until=None),)
    if not pace.policies:
        return ()
    choose = max if pace.select_policy == "Max" else min
    reach, until = choose(
        (_reach(rate, sign, size, changes, now) for rate in pace.policies),
        key=lambda found: sign * found[0],
    )
    # A limit never reverses the direction.
    allowed = max(size, reach, pace.free_up_to) if sign > 0 else min(size, reach)
    return (RateLimited(allowed, direction, until),) if sign * wish > sign * allowed else ()


def limits_until(change: Change, rate: Rate) -> Instant:
    """To the nearest pass, as a change comes a moment after the pass that asked for it."""
    return change.time + rate.period_seconds - 0.5


def _reach(
    rate: Rate, sign: int, size: int, changes: Sequence[Change], now: Instant
) -> tuple[int, Instant]:
    """The furthest size that one rate allows, and when that next moves on."""
    recent = [change for change in changes if now < limits_until(change, rate)]
    # Any percentage of no pods is none, so a target that has just woken counts from one.
    base = max(1, size - sum(change.pods for change in recent))
    until = (recent[0].time if recent else now) + rate.period_seconds
    if rate.type == "Pods":
        return base + sign * rate.value, until
    scaled = base * (100 + sign * rate.value) / 100
    return ceil(scaled) if sign > 0 else int(scaled), until
