"""The size that one metric recommends. Target tracking and the HPA share this rule.

In short it is ceil(pods x value / target). The rest avoids scaling on missing or noisy data.
"""

from collections import defaultdict
from dataclasses import dataclass
from math import ceil
from typing import Literal

from tidelog.services.policy.tolerance import within_tolerance
from tidelog.shared.model.base import Instant, Number, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.scaling.metric_targets import (
    Behavior,
    MetricTarget,
    MetricValue,
    is_ready,
)
from tidelog.shared.model.scaling.steps_and_reasons import Tracked, Unmeasured

Usage = list[tuple[Pod, float]]


@dataclass(frozen=True)
class Capacity:
    """The target's size and pods, without those that are warming up."""

    size: int
    """The desired size."""
    pods: list[Pod]
    """The active pods of every revision."""
    since_change: float = float("inf")
    """Seconds since a policy last changed the size."""


def propose(
    metric: MetricTarget,
    measure: MetricValue,
    capacity: Capacity,
    scaling_behavior: Behavior,
    now: Instant,
) -> Tracked | Unmeasured:
    if metric.is_per_pod:
        return _over_pods(metric, measure, capacity, scaling_behavior, now)
    if measure.value is None:
        return Unmeasured(capacity.size, metric, measure.problem or "it has no recent sample")
    value, size = max(0.0, measure.value), capacity.size
    if metric.basis == "Value":
        pods = min(size, sum(is_ready(pod, now) for pod in capacity.pods))
        if size and not pods:
            return Unmeasured(size, metric, "no pod is ready and warm")
        ratio = _divide(value, metric.target)
        wanted = ceil(ratio * (pods or 1))
    else:
        pods, wanted = size, ceil(_divide(value, metric.target))
        value, ratio = value / (size or 1), _divide(value, metric.target * (size or 1))
    kept: Literal["", "tolerance", "noise", "settling", "stale"] = ""
    if size:
        kept = within_tolerance(ratio, measure.noise_margin, scaling_behavior)
        # A Value falls only once new pods take effect. Scaling again before then would overshoot.
        if not kept and metric.basis == "Value":
            if capacity.since_change < metric.period:
                kept = "settling"
            elif _is_stale(measure, capacity, now):
                kept = "stale"
    return Tracked(
        size if kept else wanted, metric, Number(value), pods, 0, measure.noise_margin, kept
    )


def _over_pods(
    metric: MetricTarget,
    measure: MetricValue,
    capacity: Capacity,
    scaling_behavior: Behavior,
    now: Instant,
) -> Tracked | Unmeasured:
    size, pods = capacity.size, capacity.pods
    if problem := _unmeasurable_reason(metric, pods):
        return Unmeasured(size, metric, problem)
    serving = [pod for pod in pods if metric.applies_to(pod, now) or pod.uid in measure.unready]
    measured: Usage = [(pod, measure.pods[pod.uid]) for pod in serving if pod.uid in measure.pods]
    if not measured:
        waiting = "no pod has a sample yet" if serving else "no pod is ready and warm"
        return Unmeasured(size, metric, (serving and measure.problem) or waiting)

    # A rollout has surge pods, but their total load must fit on the desired number.
    surplus = max(1, len(pods) / size)
    value = _value(metric, measured)
    ratio, included = _divide(value, metric.target), measured
    rising = ratio * surplus > 1
    # As in Kubernetes, assume the value for unmeasured pods that damps the change most.
    if rising:
        included = measured + [(pod, 0) for pod in _others(pods, measured)]
    else:
        included = measured + [
            (pod, _full_usage(metric, pod)) for pod in _others(serving, measured)
        ]
    cautious = _divide(_value(metric, included), metric.target)
    wanted = ceil(cautious * len(included))

    kept: Literal["", "tolerance", "noise", "left out", "surplus", "stale"]
    kept = within_tolerance(ratio * surplus, measure.noise_margin, scaling_behavior)
    reversed_ = rising != (cautious * surplus > 1) or (wanted < size if rising else wanted > size)
    if not kept and (
        reversed_ or within_tolerance(cautious * surplus, measure.noise_margin, scaling_behavior)
    ):
        kept = "left out"
    # Even idle pods use resources, so surge pods must not be mistaken for more load.
    if (
        not kept
        and rising
        and surplus > 1
        and not _overloads_a_version(metric, measured, scaling_behavior)
    ):
        kept = "surplus"
    # The samples are from before the last scaling, so they do not show its effect yet.
    if not kept and not rising and _is_stale(measure, capacity, now):
        kept = "stale"
    each = sum(used for _, used in measured) / len(measured)
    return Tracked(
        size if kept else wanted,
        metric,
        Number(value),
        len(measured),
        left_out=len(pods) - len(measured),
        noise_margin=measure.noise_margin,
        kept=kept,
        each=Number(each) if metric.basis == "Utilization" else None,
    )


def _is_stale(measure: MetricValue, capacity: Capacity, now: Instant) -> bool:
    return measure.sampled is not None and capacity.since_change < now - measure.sampled


def _unmeasurable_reason(metric: MetricTarget, pods: list[Pod]) -> str:
    for pod in pods:
        containers = [c for c in pod.template.spec.long_running if metric.container in {"", c.name}]
        if not containers:
            return f"{pod.ref} has no container {metric.container}"
        if metric.basis == "Utilization" and not metric.full_utilization(pod):
            bare = next(c.name for c in containers if not c.resources.request(metric.name))
            return f"the container {bare} has no {metric.name} request; give it resources.requests"
    return ""


def _others(pods: list[Pod], measured: Usage) -> list[Pod]:
    known = {pod.uid for pod, _ in measured}
    return [pod for pod in pods if pod.uid not in known]


def _full_usage(metric: MetricTarget, pod: Pod) -> float:
    whole = metric.full_utilization(pod) if metric.basis == "Utilization" else 0
    return max(whole, metric.target_for(pod))


def _value(metric: MetricTarget, usage: Usage) -> float:
    """The average, or a utilization in whole percent."""
    total = max(0, sum(used for _, used in usage))
    if metric.basis != "Utilization":
        return total / len(usage)
    return int(round(100 * total / sum(metric.full_utilization(pod) for pod, _ in usage), 3))


def _divide(value: float, target: float) -> float:
    """Rounded to billionths first. Otherwise 0.9 / 0.3 is just over 3, and asks for 4 pods."""
    return round(value * 1e9) / max(1, round(target * 1e9))


def _overloads_a_version(metric: MetricTarget, measured: Usage, scaling_behavior: Behavior) -> bool:
    versions: dict[Uid | None, Usage] = defaultdict(list)
    for pod, used in measured:
        versions[pod.owner.uid if pod.owner else None].append((pod, used))
    busiest = max(_value(metric, usage) for usage in versions.values())
    return _divide(busiest, metric.target) > 1 + scaling_behavior.scale_up.tolerance
