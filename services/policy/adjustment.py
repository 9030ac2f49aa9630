"""The adjustments of simple and step policies, with the steps that explain the result."""

from tidelog.services.policy.bounds import bound
from tidelog.services.policy.instance_warmup import WarmUp
from tidelog.shared.model.base import Number
from tidelog.shared.model.scaling.policy import PolicySpec
from tidelog.shared.model.scaling.steps_and_reasons import Matched, Steps
from tidelog.shared.model.workloads.group import Size
from tidelog.shared.rules.adjustment import adjust


def simple_adjustment(policy: PolicySpec, size: Size, limit: int) -> Steps:
    """The steps of one run of a simple policy. The last one has the size to ask for."""
    steps = adjust(policy, policy.scaling_adjustment or 0, size.desired)
    return steps + _bound(policy, steps[-1].size, size, limit)


def step_adjustment(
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
    """Clamp to the policy's bounds, widened so that they never reverse the direction."""
    lowest = min(policy.min_replicas or 0, size.desired)
    highest = None if policy.max_replicas is None else max(policy.max_replicas, size.desired)
    return bound(wanted, lowest, highest, size, limit)
