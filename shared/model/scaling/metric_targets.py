"""What an autoscaler aims for, how fast it may get there, and what was measured.

A HorizontalPodAutoscaler and a target-tracking policy both come down to these.
"""

from functools import lru_cache
from typing import Literal

from tidelog.shared.model.alarms.alarm import Statistic
from tidelog.shared.model.base import Instant, Number, Seconds, Uid, Value
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.common.quantity import parse_quantity
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import allowance

Source = Literal["Resource", "ContainerResource", "Pods", "External"]
Basis = Literal["Utilization", "AverageValue", "Value"]

PASS_SECONDS = 15
"""Kubernetes looks this often. Tidelog looks every second, with the same limits for this long."""

NEWS_SECONDS = 0.5
"""A pod's start counts once it is this old. Which services have heard of a newer one is chance."""

_YOUNG_SECONDS = 300


def is_ready(pod: Pod, now: Instant) -> bool:
    """As far as an autoscaler's pass at that time knows."""
    return _is_known(pod.status.ready_since, now)


def _is_known(time: Instant | None, now: Instant) -> bool:
    return time is not None and (time + NEWS_SECONDS <= now or is_ahead(time, now))


@lru_cache(maxsize=1024)
def _total(*requests: str) -> float:
    """Asked several times a second for each pod, and fractions are slow."""
    amounts = [parse_quantity(request) for request in requests]
    return float(sum(amounts)) if all(amounts) else 0


class Aim(Value):
    """One metric, and the value to keep it at."""

    source: Source
    name: str
    basis: Basis
    target: float
    container: str = ""
    selector: Selector = Selector()
    """Which series of that name, by their dimensions."""
    namespace: str | None = None
    """The metric's. With none, any."""
    unit: str | None = None
    statistic: Statistic = "Average"
    period: int = PASS_SECONDS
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
        """Whether a pod's samples say anything. A young one's CPU does only while it is ready."""
        if not pod.active or pod.started is None or not _is_known(pod.started, now):
            return False
        lapsed = pod.status.was_ready and now - pod.started >= _YOUNG_SECONDS
        return not self.is_cpu or is_ready(pod, now) or lapsed

    def whole(self, pod: Pod) -> float:
        """What counts as 100% of this pod, or 0 if one of its containers does not say."""
        containers = [c for c in pod.template.spec.containers if self.container in {"", c.name}]
        if self.of_limit:
            return allowance(containers, self.name)
        return _total(*[container.resources.requested(self.name) for container in containers])

    def target_for(self, pod: Pod) -> float:
        """The target in the metric's own unit."""
        return self.target * self.whole(pod) / 100 if self.basis == "Utilization" else self.target

    def __str__(self) -> str:
        return f"{self.name} of {self.container}" if self.container else self.name


class Rate(Value):
    """The most that a size may change in a period."""

    type: Literal["Pods", "Percent"]
    value: int
    period_seconds: int


class Pace(Value):
    """How a size may move in one direction."""

    stabilization_window_seconds: Seconds = 0
    select_policy: Literal["Max", "Min", "Disabled"] = "Max"
    policies: tuple[Rate, ...] = ()
    """With none, at any rate."""
    tolerance: float = 0.1
    free_up_to: int = 0
    """A size that no rate keeps it from."""


class Behavior(Value):
    scale_up: Pace
    scale_down: Pace


class Measure(Value):
    """What one metric stands at, over the latest seconds that look alike."""

    pods: dict[Uid, Number] = {}
    """For a metric of pods: the value of each that has one."""
    value: Number | None = None
    """For an external one."""
    doubt: float = 0
    """The fraction by which noise could have moved it."""
    problem: str = ""
    """Why there is no value, if more is known than that."""
    sampled: Instant | None = None
    """The second of its newest sample, if that can be an old one that still holds."""
