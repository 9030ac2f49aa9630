"""An autoscaler's metric targets, its scaling behavior, and its metrics' values.

A HorizontalPodAutoscaler and a target-tracking policy are both expressed in these.
"""

from functools import lru_cache
from typing import Literal

from msgspec import field

from tidelog.shared.model.alarms.alarm import Statistic
from tidelog.shared.model.base import Instant, Number, Seconds, Uid, Value
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.common.quantity import parse_quantity
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import allowance

Source = Literal["Resource", "ContainerResource", "Pods", "External"]
Basis = Literal["Utilization", "AverageValue", "Value"]

SYNC_PERIOD_SECONDS = 15
"""Kubernetes' HPA sync period. Tidelog evaluates every second, but limits by this period."""

PROPAGATION_SECONDS = 0.5
"""A pod's start is ignored until it is this old, so that every service has seen it."""

_CPU_INITIALIZATION_SECONDS = 300


def is_ready(pod: Pod, now: Instant) -> bool:
    """Whether the pod has been ready long enough for every service to know it."""
    return _is_known(pod.status.ready_since, now)


def _is_known(time: Instant | None, now: Instant) -> bool:
    return time is not None and (time + PROPAGATION_SECONDS <= now or is_ahead(time, now))


@lru_cache(maxsize=1024)
def _total(*requests: str) -> float:
    """Cached, as it is called several times a second for each pod, and fractions are slow."""
    amounts = [parse_quantity(request) for request in requests]
    return float(sum(amounts)) if all(amounts) else 0


class MetricTarget(Value):
    """One metric, and the value to keep it at."""

    source: Source
    name: str
    basis: Basis
    target: float
    container: str = ""
    selector: Selector = Selector()
    """Selects among the series of that name by their dimensions."""
    namespace: str | None = None
    """The metric's namespace. None matches any."""
    unit: str | None = None
    statistic: Statistic = "Average"
    period: int = SYNC_PERIOD_SECONDS
    """What a Sum covers, and how long a Value is given to show the effect of a change."""
    of_limit: bool = False
    """Utilization is of a pod's limit, else its request, else one core, as on a virtual machine."""

    @property
    def is_per_pod(self) -> bool:
        return self.source != "External"

    @property
    def is_resource(self) -> bool:
        return self.source in {"Resource", "ContainerResource"}

    @property
    def is_cpu(self) -> bool:
        return self.is_resource and self.name == "cpu"

    def applies_to(self, pod: Pod, now: Instant) -> bool:
        """Whether to use a pod's samples. A new pod's CPU is used only while it is ready."""
        if not pod.active or (started := pod.started) is None or not _is_known(started, now):
            return False
        if _is_known(pod.status.ready_since, now) or not self.is_cpu:
            return True
        return pod.status.was_ready and now - started >= _CPU_INITIALIZATION_SECONDS

    def full_utilization(self, pod: Pod) -> float:
        """What counts as 100% of this pod, or 0 if one of its containers does not say."""
        containers = [c for c in pod.template.spec.long_running if self.container in {"", c.name}]
        if self.of_limit:
            return allowance(containers, self.name)
        return _total(*[container.resources.requested(self.name) for container in containers])

    def target_for(self, pod: Pod) -> float:
        """The target in the metric's own unit."""
        return (
            self.target * self.full_utilization(pod) / 100
            if self.basis == "Utilization"
            else self.target
        )

    def __str__(self) -> str:
        return f"{self.name} of {self.container}" if self.container else self.name


class Rate(Value):
    """The most that a size may change in a period."""

    type: Literal["Pods", "Percent"]
    value: int
    period_seconds: int


class ScalingRules(Value):
    """The scaling rules for one direction: Kubernetes' `scaleUp` or `scaleDown`."""

    stabilization_window_seconds: Seconds = 0
    select_policy: Literal["Max", "Min", "Disabled"] = "Max"
    policies: tuple[Rate, ...] = ()
    """If there are none, the rate is unlimited."""
    tolerance: float = 0.1
    always_allowed_size: int = field(default=0, name="freeUpTo")
    """It may always scale up to this size, whatever the policies allow."""


class Behavior(Value):
    scale_up: ScalingRules
    scale_down: ScalingRules


class MetricValue(Value):
    """A metric's current value, over the latest seconds in which its level was steady."""

    pods: dict[Uid, Number] = {}
    """For a per-pod metric: the value for each pod that has one."""
    value: Number | None = None
    """For an external metric."""
    noise_margin: float = field(default=0, name="doubt")
    """The margin of error due to noise, as a fraction of the value."""
    problem: str = ""
    """Why there is no value, if the reason is known."""
    sampled: Instant | None = None
    """The time of its newest sample, for a metric whose last value stays valid between samples."""
    unready: tuple[Uid, ...] = ()
    """New pods whose CPU counts although they are unready, as they had finished starting."""
