"""Detects flapping: a scale-out that lowers the load per pod enough to trigger a scale-in."""

from typing import NamedTuple

from tidelog.shared.messages.samples import EC2_NAMESPACE, OWN_NAMESPACE
from tidelog.shared.model.alarms.alarm import AlarmSpec
from tidelog.shared.model.base import Target
from tidelog.shared.model.scaling.policy import PolicySpec
from tidelog.shared.model.workloads.group import Size
from tidelog.shared.rules.adjustment import adjust

# A step lowers the load per pod most at small sizes, so only those are tried.
_SIZES_TRIED = 50
_A_LITTLE_MORE = 1 + 1e-6


class AlarmPolicy(NamedTuple):
    """An alarm, and a policy that it triggers."""

    alarm: AlarmSpec
    policy: PolicySpec

    @property
    def rises(self) -> bool:
        return self.alarm.comparison_operator.startswith("Greater")

    def move(self, load: float, pods: int, bounds: Size) -> int:
        """The size after the policy has acted, when `pods` pods share the load."""
        offset, policy = load / pods - self.alarm.threshold, self.policy
        amounts = (
            step.scaling_adjustment for step in policy.step_adjustments if step.covers(offset)
        )
        amount = next(amounts, policy.scaling_adjustment)
        if amount is None or (offset > 0) != self.rises:
            return pods
        lowest = max(bounds.minimum, min(policy.min_replicas or 0, pods))
        wanted = max(lowest, adjust(policy, amount, pods)[-1].size)
        own = None if policy.max_replicas is None else max(policy.max_replicas, pods)
        return min(size for size in (wanted, own, bounds.maximum) if size is not None)


class Flap(NamedTuple):
    few: int
    many: int
    value_after: float
    """The metric's value on `many` pods, for a load that is at the threshold on `few`."""


def is_shared_by_pods(alarm: AlarmSpec, target: Target) -> bool:
    """Whether doubling the pods halves the metric. That is unknown for a custom metric."""
    per_pod = [(OWN_NAMESPACE, "cpu", {"workload": str(target)})]
    if target.kind == "AutoScalingGroup":
        per_pod += [(EC2_NAMESPACE, "CPUUtilization", {"AutoScalingGroupName": target.name})]
    series = (alarm.namespace, alarm.metric_name, alarm.dimensions)
    is_ordering = "Than" in alarm.comparison_operator
    return is_ordering and alarm.any_statistic == "Average" and series in per_pod


def find_flap(high: AlarmPolicy, low: AlarmPolicy, bounds: Size) -> Flap | None:
    """Simulate a steady load just over the scale-out threshold, starting from each size."""
    threshold, first = high.alarm.threshold, max(1, bounds.minimum)
    if high.alarm.metric_name != low.alarm.metric_name or threshold <= 0:
        return None
    for few in range(first, first + _SIZES_TRIED):
        load = threshold * few * _A_LITTLE_MORE
        many = pods = high.move(load, few, bounds)
        if many <= few:
            continue
        for _ in range(_SIZES_TRIED):
            grown = high.move(load, pods, bounds)
            size = grown if grown > pods else low.move(load, pods, bounds)
            if size == few:
                return Flap(few, many, threshold * few / many)
            if size in {pods, 0}:
                break
            pods = size
    return None
