"""From a size and an adjustment to a new size, a step at a time."""

from typing import NamedTuple

from tidelog.shared.model.base import Instant, Number
from tidelog.shared.model.scaling.policy import PolicySpec
from tidelog.shared.model.scaling.steps_and_reasons import Bounded, Matched, Steps, Warmed, Warming
from tidelog.shared.model.workloads.group import Size, Workload
from tidelog.shared.rules.adjustment import adjust


class WarmUp(NamedTuple):
    """The pods that policies have added, and that do not count yet."""

    pods: int = 0
    until: Instant = 0

    def leave_out(self, desired: int) -> Steps:
        return (Warming(max(0, desired - self.pods), *self),) if self.pods else ()

    def hold(self, wish: int, desired: int) -> Steps:
        """No policy scales in during a warm-up."""
        return (Warmed(desired, self.until),) if self.pods and wish < desired else ()


def warm_up(target: Workload, now: Instant) -> WarmUp:
    changes = target.changes_until(now)
    warming = [(change.pods, change.warm_at(now)) for change in changes if change.warmup]
    size = target.size
    for request in target.requests:
        old, size = size, request.resize.of(size)
        warming.append((max(0, size.desired - old.desired), now + request.warmup))
    warming = [(pods, until) for pods, until in warming if until > now]
    return WarmUp(sum(pods for pods, _ in warming), max((until for _, until in warming), default=0))


def wish(policy: PolicySpec, size: Size, limit: int) -> Steps:
    """The working of one run of a simple policy. The last step has the size to ask for."""
    steps = adjust(policy, policy.scaling_adjustment or 0, size.desired)
    return steps + _bound(policy, steps[-1].size, size, limit)


def step_wish(
    policy: PolicySpec, size: Size, limit: int, warming: WarmUp, value: float, threshold: float
) -> Steps:
    """The same for a step policy, or nothing if no step covers the value."""
    offset = round(value - threshold, 9)
    step = next((step for step in policy.step_adjustments if step.covers(offset)), None)
    if step is None:
        return ()
    bounds = step.metric_interval_lower_bound, step.metric_interval_upper_bound
    steps: Steps = (Matched(size.desired, Number(value), threshold, *bounds),)
    steps += warming.leave_out(size.desired)
    steps += adjust(policy, step.scaling_adjustment, steps[-1].size)
    steps += warming.hold(steps[-1].size, size.desired)
    return steps + _bound(policy, steps[-1].size, size, limit)


def _bound(policy: PolicySpec, wanted: int, size: Size, limit: int) -> Steps:
    """A policy's own bounds only stop it. They never turn a step down into a step up, or back."""
    lowest = min(policy.min_replicas or 0, size.desired)
    highest = None if policy.max_replicas is None else max(policy.max_replicas, size.desired)
    return bound(wanted, lowest, highest, size, limit)


def bound(wanted: int, lowest: int, highest: int | None, size: Size, limit: int) -> Steps:
    """The bound that stops a wish, if any does. The target's own have the last word."""
    allowed = max(lowest, wanted if highest is None else min(wanted, highest))
    allowed = max(size.minimum, allowed if size.maximum is None else min(allowed, size.maximum))
    if allowed > max(limit, size.desired):
        return (Bounded(max(limit, size.desired), "limit on pods"),)
    if allowed == wanted:
        return ()
    return (Bounded(allowed, "minimum" if allowed > wanted else "maximum"),)
