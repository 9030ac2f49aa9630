"""ForecastScaling: its configuration, and the forecast that a reading carries."""

from functools import lru_cache
from math import ceil
from typing import Literal

from tidelog.shared.model.base import Number, Seconds, Value
from tidelog.shared.model.common.formatting import count, duration
from tidelog.shared.model.common.quantity import parse_quantity
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.scaling.metric_targets import MetricTarget

SCALE_IN_SECONDS = 120
SCALE_IN_ERRORS = 1.5
"""It scales in only to this many typical errors above what it would scale out to."""
LONGEST_START_DELAY = 3600

_ROUTER_TOTALS = ("requests_per_second", "concurrency")
_WAKES_AT_PODS = 0.5
_FIRST_GUESS_MINUTES = 60


class ForecastConfiguration(Value):
    metric: str
    pod_capacity: str
    """A quantity or, for CPU, also a percentage of the pod's request."""
    short_at_most: str = "1%"
    start_delay: Seconds | None = None
    """With none, the median of recent pods."""
    per_pod: bool = False
    """Whether each pod reports its own share. Built-in metrics always do."""
    dimensions: dict[str, str] = {}
    time_zone: str = "UTC"
    """The zone whose clock the daily pattern follows."""

    @property
    def objective(self) -> float:
        """The share of the time for which the workload may be short of pods."""
        return float(self.short_at_most.removesuffix("%")) / 100

    @property
    def metric_target(self) -> MetricTarget:
        dimensions = tuple(self.dimensions.items())
        return _metric_target(self.metric, self.pod_capacity, dimensions, per_pod=self.per_pod)


@lru_cache(maxsize=1024)
def _metric_target(
    name: str, capacity: str, dimensions: tuple[tuple[str, str], ...], *, per_pod: bool
) -> MetricTarget:
    """Cached, as it is needed several times a second."""
    if capacity.endswith("%"):
        return MetricTarget("Resource", name, "Utilization", float(capacity[:-1]))
    target = float(parse_quantity(capacity))
    if name == "cpu":
        return MetricTarget("Resource", name, "AverageValue", target)
    source: Literal["Pods", "External"] = (
        "Pods" if per_pod or name in _ROUTER_TOTALS else "External"
    )
    return MetricTarget(source, name, "AverageValue", target, selector=Selector(dict(dimensions)))


Cause = Literal["", "daily pattern", "trend", "average"]


class Forecast(Value):
    """Every amount is in pods: the metric's total, over what one pod bears."""

    load: Number
    expected: Number
    """The load that is expected once a new pod would be ready."""
    error: Number
    """The typical error of `expected`."""
    margin: Number
    start_delay: Seconds
    minutes: int
    """How much history it has learned from."""
    cause: Cause = ""
    """The largest of the terms that take `expected` away from `load`."""
    out_of_reach: bool = False
    """Whether even the widest margin would have missed the objective."""
    throttled: bool = False
    """Whether the pods are at their CPU limit, so that `load` is an estimate."""
    restoring: bool = False
    """Whether its history is still being read, as after a restart."""
    idle: bool = False
    """Whether the workload may sleep, and has next to no load now or to come."""

    @property
    def needed(self) -> int:
        """The size to scale out to."""
        return whole_pods(self.load if self.idle else self._wanted)

    @property
    def most_kept(self) -> int:
        """The size to scale in to. It is above `needed`, so that small changes move nothing."""
        return self.needed if self.idle else whole_pods(self._wanted + SCALE_IN_ERRORS * self.error)

    @property
    def expects_load(self) -> bool:
        """Whether enough is coming to wake a workload for."""
        return self.expected >= _WAKES_AT_PODS

    @property
    def _wanted(self) -> float:
        return max(self.load, self.expected + self.margin)

    def recommend(self, size: int) -> int:
        return max(self.needed, size if self.restoring else min(size, self.most_kept))

    def in_words(self, metric: str, objective: float) -> str:
        load = f"{metric} is {self.load:.1f} pods' worth"
        if self.throttled:
            load = f"{metric} is at its limit, so is taken to be {self.load:.1f} pods' worth,"
        ahead = duration(60 * horizon(self.start_delay))
        outlook = f"{load} and should be {self.expected:.1f} in {ahead}{self._because()}"
        return outlook if self.idle else f"{outlook}. {self._margin_in_words(objective)}"

    def _because(self) -> str:
        if not self.cause or f"{self.expected:.1f}" == f"{self.load:.1f}":
            return ""
        rises = self.expected > self.load
        return {
            "daily pattern": f", as it usually {'rises' if rises else 'falls'} at this time",
            "trend": f", as it has been {'rising' if rises else 'falling'}",
            "average": ", as it tends to return to its recent average",
        }[self.cause]

    def _margin_in_words(self, objective: float) -> str:
        margin, share = f"A margin of {self.margin:.1f}", f"{100 - 100 * objective:g}%"
        if self.minutes < _FIRST_GUESS_MINUTES:
            return f"{margin} is a first guess, after {count(self.minutes, 'minute')} of history"
        if self.out_of_reach:
            return f"{margin} is the widest, though not enough for {share} of recent minutes"
        return f"{margin} would have been enough for {share} of recent minutes"


def horizon(start_delay: Seconds) -> int:
    """How many minutes ahead the load is forecast."""
    return max(1, ceil(start_delay / 60))


def whole_pods(load: float) -> int:
    """Rounded up, but not for a rounding error."""
    return ceil(load - 1e-6)
