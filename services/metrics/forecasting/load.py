"""A workload's total load in one second, in pods, from its metric's latest samples. Pure."""

from collections.abc import Hashable
from math import inf

from tidelog.services.metrics.readings.autoscaler_values import MetricReader
from tidelog.services.metrics.readings.noise_filter import Row
from tidelog.shared.model.base import Instant, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.scaling.metric_targets import MetricTarget, MetricValue, is_ready

_THROTTLED_SHARE = 0.97
_THROTTLED_FACTOR = 1.5
"""Pods at their CPU limit hide the rest of the load. It is taken to be this much more in all."""
_ROUNDING_SHARE = 0.001
"""Pods round their samples, so the same total differs by this much with the number of pods."""
_MAX_PODS = 1e6


class UnfilteredReader(MetricReader):
    """Gives each second's values as they are. A forecast filters their total."""

    def _estimate(self, _shared_by: Hashable, row: Row, _second: int, /) -> tuple[Row, float]:
        return row, 0


class LoadMeter:
    def __init__(self, metric: MetricTarget) -> None:
        self.load: float | None = None
        """None if it is not known."""
        self.is_throttled = False
        self.has_lost_pods = False
        """Whether a pod that was measured in the second before is not any more."""
        self._metric = metric
        self._measured: set[Uid] = set()

    def measure(
        self, value: MetricValue, pods: list[Pod], now: Instant, *, has_requests: bool | None
    ) -> None:
        measured = set(value.pods)
        lost, self._measured = self._measured - measured, measured
        self.is_throttled, self.has_lost_pods = False, bool(lost)
        if value.value is not None:
            self._note(value.value / self._metric.target)
        elif measured and (total := self._total(value, pods)) is not None:
            missing = lost.union(p.uid for p in pods if p.uid not in measured and is_ready(p, now))
            # A pod with no sample bears between nothing and its capacity. Within that, the load
            # is taken to be unchanged, or pods that come and go would look like dips in it.
            before = inf if self.load is None else self.load
            self._note(min(max(before, total), total + len(missing)))
        elif self._metric.is_per_pod and not pods and has_requests is False:
            self._note(0)
        else:
            self.load = None

    def _total(self, value: MetricValue, pods: list[Pod]) -> float | None:
        metric = self._metric
        if not metric.is_cpu:
            return sum(value.pods.values()) / metric.target
        total = used = limits = 0.0
        for pod in pods:
            if (cores := value.pods.get(pod.uid)) is not None:
                limit = pod.template.spec.enforced_cpu_limit
                if not (capacity := min(metric.target_for(pod), limit)):
                    return None
                total, used, limits = total + cores / capacity, used + cores, limits + limit
        self.is_throttled = used >= _THROTTLED_SHARE * limits
        return total * _THROTTLED_FACTOR if self.is_throttled else total

    def _note(self, load: float) -> None:
        load = round(min(max(0.0, load), _MAX_PODS), 4)
        if self.load is None or abs(load - self.load) > _ROUNDING_SHARE * self.load:
            self.load = load
