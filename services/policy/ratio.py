"""The size that one metric recommends. Target tracking and the HPA share this rule.

In short it is ceil(pods x value / target). The rest avoids scaling on missing or noisy data.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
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


@dataclass(frozen=True)
class Capacity:
    """The target's size and pods, without those that are warming up."""

    size: int
    """The desired size."""
    pods: list[Pod]
    """The active pods of every revision."""
    since_change: float = float("inf")
    """Seconds since a policy last changed the size."""


Proposer = Callable[[MetricValue], Tracked | Unmeasured]


def proposer(
    metric: MetricTarget,
    measure: MetricValue,
    capacity: Capacity,
    scaling_behavior: Behavior,
    now: Instant,
) -> Proposer:
    """The rule for this measure, and for any that differs only in its numbers.

    A simulation tries many of those, so what depends only on the pods is worked out once.
    """
    if metric.is_per_pod:
        return _OverPods(metric, measure, capacity, scaling_behavior, now).propose
    return lambda measure: _over_series(metric, measure, capacity, scaling_behavior, now)


def _over_series(
    metric: MetricTarget,
    measure: MetricValue,
    capacity: Capacity,
    scaling_behavior: Behavior,
    now: Instant,
) -> Tracked | Unmeasured:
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


class _OverPods:
    def __init__(
        self,
        metric: MetricTarget,
        measure: MetricValue,
        capacity: Capacity,
        behavior: Behavior,
        now: Instant,
    ) -> None:
        self._metric, self._capacity, self._behavior = metric, capacity, behavior
        self._is_stale = _is_stale(measure, capacity, now)
        self._is_utilization = metric.basis == "Utilization"
        # Pods of one revision share a template, which is slow to read.
        examples = {id(pod.spec.template): pod for pod in capacity.pods}
        self._problem = unmeasurable_reason(metric, examples.values())
        full = {key: metric.full_utilization(pod) for key, pod in examples.items()}
        self._measured: list[Pod] = []
        self._assumed: list[float] = []
        """What the serving pods that have no sample are taken to use, when the load falls."""
        self._full_of_measured = self._full_of_serving = self._full_of_all = 0.0
        for pod in capacity.pods:
            whole, uid = full[id(pod.spec.template)], pod.uid
            self._full_of_all += whole
            if metric.applies_to(pod, now) or uid in measure.unready:
                self._full_of_serving += whole
                if uid in measure.pods:
                    self._measured.append(pod)
                    self._full_of_measured += whole
                else:
                    self._assumed.append(_full_usage(metric, pod))
        self._uids = [pod.uid for pod in self._measured]
        if not (self._problem or self._measured):
            waiting = measure.problem or "no pod has a sample yet"
            self._problem = waiting if self._assumed else "no pod is ready and warm"

    def propose(self, measure: MetricValue) -> Tracked | Unmeasured:
        metric, size, pods = self._metric, self._capacity.size, len(self._capacity.pods)
        if self._problem:
            return Unmeasured(size, metric, self._problem)
        total: float = sum(map(measure.pods.__getitem__, self._uids))
        measured = len(self._uids)
        # A rollout has surge pods, but their total load must fit on the desired number.
        surplus = max(1, pods / size)
        value = self._value(total, measured, self._full_of_measured)
        ratio = cautious = _divide(value, metric.target)
        rising, included = ratio * surplus > 1, measured
        if measured < pods:
            # As in Kubernetes, assume the value for unmeasured pods that damps the change most.
            if rising:
                included, assumed, full = pods, total, self._full_of_all
            else:
                included += len(self._assumed)
                assumed, full = sum(self._assumed, total), self._full_of_serving
            cautious = _divide(self._value(assumed, included, full), metric.target)
        wanted = ceil(cautious * included)

        kept: Literal["", "tolerance", "noise", "left out", "surplus", "stale"]
        kept = within_tolerance(ratio * surplus, measure.noise_margin, self._behavior)
        reversed_ = rising != (cautious * surplus > 1) or (
            wanted < size if rising else wanted > size
        )
        if not kept and (
            reversed_ or within_tolerance(cautious * surplus, measure.noise_margin, self._behavior)
        ):
            kept = "left out"
        # Even idle pods use resources, so surge pods must not be mistaken for more load.
        if not kept and rising and surplus > 1 and not self._overloads_a_version(measure):
            kept = "surplus"
        # The samples are from before the last scaling, so they do not show its effect yet.
        if not kept and not rising and self._is_stale:
            kept = "stale"
        return Tracked(
            size if kept else wanted,
            metric,
            Number(value),
            measured,
            left_out=pods - measured,
            noise_margin=measure.noise_margin,
            kept=kept,
            each=Number(total / measured) if self._is_utilization else None,
        )

    def _value(self, total: float, pods: int, full: float) -> float:
        """The average, or a utilization in whole percent."""
        total = max(0, total)
        return int(round(100 * total / full, 3)) if self._is_utilization else total / pods

    def _overloads_a_version(self, measure: MetricValue) -> bool:
        versions: dict[Uid | None, list[Pod]] = defaultdict(list)
        for pod in self._measured:
            versions[pod.owner.uid if pod.owner else None].append(pod)
        busiest = max(
            self._value(
                sum(measure.pods[pod.uid] for pod in pods),
                len(pods),
                sum(map(self._metric.full_utilization, pods)),
            )
            for pods in versions.values()
        )
        return _divide(busiest, self._metric.target) > 1 + self._behavior.scale_up.tolerance


def _is_stale(measure: MetricValue, capacity: Capacity, now: Instant) -> bool:
    return measure.sampled is not None and capacity.since_change < now - measure.sampled


def unmeasurable_reason(metric: MetricTarget, pods: Iterable[Pod]) -> str:
    for pod in pods:
        containers = [c for c in pod.template.spec.long_running if metric.container in {"", c.name}]
        if not containers:
            return f"{pod.ref} has no container {metric.container}"
        if metric.basis == "Utilization" and not metric.full_utilization(pod):
            bare = next(c.name for c in containers if not c.resources.request(metric.name))
            return f"the container {bare} has no {metric.name} request; give it resources.requests"
    return ""


def _full_usage(metric: MetricTarget, pod: Pod) -> float:
    whole = metric.full_utilization(pod) if metric.basis == "Utilization" else 0
    return max(whole, metric.target_for(pod))


def _divide(value: float, target: float) -> float:
    """Rounded to billionths first. Otherwise 0.9 / 0.3 is just over 3, and asks for 4 pods."""
    return round(value * 1e9) / max(1, round(target * 1e9))
