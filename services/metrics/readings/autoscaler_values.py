"""Computes the current value of one of an autoscaler's metrics from the latest samples. Pure."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from tidelog.services.metrics.readings.noise_filter import Level, Row
from tidelog.shared.model.base import Instant, Labels, Number, Uid
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.scaling.metric_targets import Aim, Measure, is_ready

START_UP_SECONDS = 10
"""A new pod's CPU counts once it has been down to the target, or it has been ready this long."""


class Latest(NamedTuple):
    """The newest second of one series."""

    dimensions: Labels
    second: int
    value: float


def by_dimension(samples: Iterable[Latest], name: str) -> dict[str, list[Latest]]:
    grouped: dict[str, list[Latest]] = defaultdict(list)
    for sample in samples:
        grouped[sample.dimensions.get(name, "")].append(sample)
    return grouped


def pick(samples: Iterable[Latest], named: Iterable[str]) -> list[Latest]:
    """Prefer the total (the series with no extra dimensions). Without one, use all its parts."""
    samples, known = list(samples), {*named, "namespace"}
    return [sample for sample in samples if sample.dimensions.keys() <= known] or samples


class Gauge:
    def __init__(self, aim: Aim, *, built_in: bool) -> None:
        self.aim = aim
        self._built_in = built_in
        """Built-in series come every second. For any other, a value holds until the next one."""
        self.level = Level()
        self._shared_by: Hashable = None
        self._newest = 0
        self._started_up: set[tuple[Uid, Instant | None]] = set()

    def of_pods(self, pods: list[Pod], samples: dict[str, list[Latest]], now: Instant) -> Measure:
        self._started_up &= {(pod.uid, pod.started) for pod in pods}
        values: dict[Uid, float] = {}
        newest = 0
        for pod in pods:
            own = self._of_pod(pod, samples.get(pod.name, []))
            value, second = sum(s.value for s in own), max((s.second for s in own), default=0)
            if own and self.aim.applies_to(pod, now) and self._has_started_up(pod, value, second):
                values[pod.uid], newest = value, max(newest, second)
        if not values:
            self.level, self._shared_by = Level(), None
            return Measure()
        row, doubt = self._estimate(tuple(values), tuple(values.values()), newest)
        each = {uid: _rounded(n) for uid, n in zip(values, row, strict=True)}
        return Measure(each, doubt=doubt, sampled=None if self._built_in else newest)

    def of_series(self, pods: list[Pod], samples: list[Latest], now: Instant) -> Measure:
        aim = self.aim
        matching = (sample for sample in samples if aim.selector.matches(sample.dimensions))
        if not (own := pick(matching, aim.selector.match_labels)):
            self.level, self._shared_by = Level(), None
            return Measure()
        ready = sum(is_ready(pod, now) for pod in pods) if aim.basis == "Value" else 0
        total, newest = sum(s.value for s in own), max(s.second for s in own)
        [value], doubt = self._estimate(ready, (total,), newest)
        return Measure(value=_rounded(value), sampled=newest, doubt=doubt)

    def _of_pod(self, pod: Pod, samples: list[Latest]) -> list[Latest]:
        aim = self.aim
        # The agent reports containers apart only where a pod has several.
        if aim.container and len(pod.template.spec.containers) > 1:
            samples = [s for s in samples if s.dimensions.get("container") == aim.container]
        implied = "default" if self._built_in else pod.namespace
        own = (
            sample
            for sample in samples
            if sample.dimensions.get("namespace", implied) == pod.namespace
            and aim.selector.matches(sample.dimensions)
        )
        return pick(own, ("pod", *aim.selector.match_labels))

    def _has_started_up(self, pod: Pod, value: float, second: int) -> bool:
        ready, run = pod.status.ready_since, (pod.uid, pod.started)
        if (
            not self.aim.is_cpu
            or ready is None
            or run in self._started_up
            or is_ahead(ready, second)
        ):
            return True
        # A sample is taken in the middle of its second, and covers the second before that.
        if second - 0.5 >= ready and (
            value <= self.aim.target_for(pod) or second >= ready + START_UP_SECONDS
        ):
            self._started_up.add(run)
        return run in self._started_up

    def _estimate(self, shared_by: Hashable, row: Row, second: int) -> tuple[Row, float]:
        """Filter the values.

        The filter is reset when the set of pods that share the load changes.
        """
        if shared_by != self._shared_by:
            self.level, self._shared_by, self._newest = Level(), shared_by, 0
        if second != self._newest or not self._built_in:
            self.level.add(row)
        self._newest = second
        row, doubt = self.level.estimate()
        return row, round(doubt, 3)


def _rounded(value: float) -> Number:
    return Number(f"{value:.9g}")
