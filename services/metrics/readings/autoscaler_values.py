"""Computes the current value of one of an autoscaler's metrics from the latest samples. Pure."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from tidelog.services.metrics.readings.noise_filter import NoiseFilter, Row
from tidelog.shared.model.base import Instant, Labels, Number, Uid
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.scaling.metric_targets import MetricTarget, MetricValue, is_ready

START_UP_SECONDS = 10
"""A new pod's CPU counts once it has been down to the target, or it has been ready this long."""


class Latest(NamedTuple):
    """The newest second of one series."""

    dimensions: Labels
    second: int
    value: float


S = TypeVar("S", Latest, SeriesName)


def by_dimension(samples: Iterable[Latest], name: str) -> dict[str, list[Latest]]:
    grouped: dict[str, list[Latest]] = defaultdict(list)
    for sample in samples:
        grouped[sample.dimensions.get(name, "")].append(sample)
    return grouped


def pick(samples: Iterable[S], named: Iterable[str]) -> list[S]:
    """Prefer the total (the series with no extra dimensions). Without one, use all its parts."""
    samples, known = list(samples), {*named, "namespace"}
    return [sample for sample in samples if sample.dimensions.keys() <= known] or samples


class MetricReader:
    def __init__(self, metric: MetricTarget, *, built_in: bool) -> None:
        self.metric = metric
        self._built_in = built_in
        """Built-in series come every second. For any other, a value holds until the next one."""
        self.noise_filter = NoiseFilter()
        self._shared_by: Hashable = None
        self._newest = 0
        self._selects_all = metric.selector == Selector()
        self._is_cpu = metric.is_cpu
        self._started_up: set[tuple[Uid, Instant | None]] = set()

    def of_pods(
        self, pods: list[Pod], samples: dict[str, list[Latest]], now: Instant
    ) -> MetricValue:
        values: dict[Uid, Any] = {}
        metric, newest, unready = self.metric, 0, []
        if len(self._started_up) > len(pods):
            self._started_up &= {(pod.uid, pod.started) for pod in pods}
        for pod in pods:
            if not (own := self._of_pod(pod, samples.get(pod.name, []))):
                continue
            _, second, value = own[0]
            if len(own) > 1:
                value, second = sum(s.value for s in own), max(s.second for s in own)
            applies = metric.applies_to(pod, now)
            if (applies or _has_turned_unready(pod, now)) and self._has_started_up(
                pod, value, second
            ):
                values[pod.uid], newest = value, max(newest, second)
                if not applies:
                    unready.append(pod.uid)
        if not values:
            self.noise_filter, self._shared_by = NoiseFilter(), None
            return MetricValue()
        estimate = self._estimate(tuple(values), tuple(values.values()), newest)
        sampled = None if self._built_in else newest
        measure = MetricValue(values, sampled=sampled, unready=tuple(unready))
        return with_estimate(measure, *estimate)

    def of_series(self, pods: list[Pod], samples: list[Latest], now: Instant) -> MetricValue:
        metric = self.metric
        matching = (sample for sample in samples if metric.selector.matches(sample.dimensions))
        if not (own := pick(matching, metric.selector.match_labels)):
            self.noise_filter, self._shared_by = NoiseFilter(), None
            return MetricValue()
        ready = sum(is_ready(pod, now) for pod in pods) if metric.basis == "Value" else 0
        total, newest = sum(s.value for s in own), max(s.second for s in own)
        estimate = self._estimate(ready, (total,), newest)
        return with_estimate(MetricValue(sampled=newest), *estimate)

    def _of_pod(self, pod: Pod, samples: list[Latest]) -> list[Latest]:
        metric = self.metric
        # The agent reports containers apart only where a pod has several.
        if metric.container and len(pod.template.spec.long_running) > 1:
            samples = [s for s in samples if s.dimensions.get("container") == metric.container]
        implied = "default" if self._built_in else pod.namespace
        namespace, own = pod.namespace, []
        for sample in samples:
            if sample.dimensions.get("namespace", implied) == namespace and (
                self._selects_all or metric.selector.matches(sample.dimensions)
            ):
                own += [sample]
        return pick(own, ("pod", *metric.selector.match_labels)) if len(own) > 1 else own

    def _has_started_up(self, pod: Pod, value: float, second: int) -> bool:
        ready, run = pod.status.ready_since, (pod.uid, pod.started)
        if not self._is_cpu or ready is None or run in self._started_up or is_ahead(ready, second):
            return True
        # A sample is taken in the middle of its second, and covers the second before that.
        if second - 0.5 >= ready and (
            value <= self.metric.target_for(pod) or second >= ready + START_UP_SECONDS
        ):
            self._started_up.add(run)
        return run in self._started_up

    def _estimate(self, shared_by: Hashable, row: Row, second: int) -> tuple[Row, float]:
        """Filter the values, afresh whenever the pods that share the load change."""
        if shared_by != self._shared_by:
            self.noise_filter, self._shared_by, self._newest = NoiseFilter(), shared_by, 0
        if second != self._newest or not self._built_in:
            self.noise_filter.add(row)
        self._newest = second
        return self.noise_filter.estimate()


def with_estimate(measure: MetricValue, row: Row, noise_margin: float) -> MetricValue:
    """The measure, with a noise filter's estimate for its values."""
    noise_margin = round(noise_margin, 3)
    if not measure.pods:
        return replace(measure, value=_rounded(row[0]), noise_margin=noise_margin)
    if row.count(row[0]) == len(row):
        each = dict.fromkeys(measure.pods, _rounded(row[0]))
    else:
        each = dict(zip(measure.pods, map(_rounded, row), strict=True))
    return replace(measure, pods=each, noise_margin=noise_margin)


def _has_turned_unready(pod: Pod, now: Instant) -> bool:
    """Whether it is unready for another reason than its start-up, such as overload."""
    has_started_up = pod.started is not None and now - pod.started >= START_UP_SECONDS
    return has_started_up and pod.status.was_ready and not pod.ready


def _rounded(value: float) -> Number:
    return Number(f"{value:.9g}")
