"""Estimates how many pods a recorded load needed. Both sides of a what-if use the same estimate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial

from tidelog.services.metrics.readings.autoscaler_samples import HELD_SECONDS
from tidelog.services.metrics.readings.autoscaler_values import Latest, pick
from tidelog.services.metrics.series import Series, parse
from tidelog.services.metrics.storage.buckets import Point
from tidelog.services.replay.simulation import elasticity
from tidelog.services.replay.simulation.demand import CPU, Demand, Metric, WorkloadName
from tidelog.services.replay.simulation.feed import Arrival, mean_of
from tidelog.services.replay.simulation.results import Steps
from tidelog.services.replay.simulation.run_recorder import NeededPods
from tidelog.services.replay.simulation.watched_series import Watchers, is_same, pods_for, reads
from tidelog.shared.model.base import Instant, Labels
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import allowance


@dataclass
class _Basis:
    name: str
    capacity: float
    metric: Metric | None = None
    """A per-pod metric. If None, the load comes from the series that `wants` accepts."""
    wants: Callable[[SeriesName], bool] = lambda _: False
    match_labels: Labels = field(default_factory=dict)
    latest: dict[Series, Latest] = field(default_factory=dict)
    steps: Steps = field(default_factory=list)

    def load_with(self, point: Point) -> float:
        """As an autoscaler reads it: old samples expire, and a total is preferred to its parts."""
        now = int(point.arrival)
        self.latest = {s: old for s, old in self.latest.items() if now - old.second <= HELD_SECONDS}
        dimensions = parse(point.series).dimensions
        self.latest[point.series] = Latest(dimensions, now, mean_of(point.value))
        return sum(each.value for each in pick(self.latest.values(), self.match_labels))


class NeedEstimator:
    def __init__(
        self,
        watchers: Watchers,
        examples: dict[WorkloadName, Pod],
        capacity: float | None,
        start: Instant,
    ) -> None:
        found = {
            name: next(_candidates(watchers, name, pod, capacity), None)
            for name, pod in examples.items()
        }
        self._bases = {name: basis for name, basis in found.items() if basis}
        self._start = start
        self._bases_reading = cache(
            lambda s: [y for y in self._bases.values() if y.wants(parse(s))]
        )

    @property
    def needs(self) -> dict[WorkloadName, NeededPods]:
        return {
            name: NeededPods(each.steps, f"{each.name}, at {each.capacity:g} a pod")
            for name, each in self._bases.items()
            if each.steps
        }

    def tap(self, arrivals: Iterator[Arrival]) -> Iterator[Arrival]:
        for arrival in arrivals:
            if isinstance(arrival, Demand):
                basis = self._bases.get(arrival.workload)
                if basis and basis.metric in arrival.load:
                    self._note(basis, arrival.arrival, arrival.load[basis.metric])
            elif isinstance(arrival, Point):
                for basis in self._bases_reading(arrival.series):
                    self._note(basis, arrival.arrival, basis.load_with(arrival))
            yield arrival

    def _note(self, basis: _Basis, time: Instant, load: float) -> None:
        elasticity.note(basis.steps, max(time, self._start), pods_for(load, basis.capacity))


def _candidates(
    watchers: Watchers, workload: WorkloadName, pod: Pod, given: float | None
) -> Iterator[_Basis]:
    """The metrics that scale the workload: recorded before proposed, and newer before older."""
    for metric_target in (
        metric_target for target, metric_target in watchers.metric_targets if target == workload
    ):
        capacity = given or (
            metric_target.full_utilization(pod)
            if metric_target.basis == "Utilization"
            else metric_target.target
        )
        if not metric_target.is_per_pod:
            if capacity and (given or metric_target.basis == "AverageValue"):
                wants, labels = partial(reads, metric_target), metric_target.selector.match_labels
                yield _Basis(metric_target.name, capacity, wants=wants, match_labels=labels)
        elif capacity and Metric(metric_target.name).is_shared and not metric_target.container:
            yield _Basis(metric_target.name, capacity, Metric(metric_target.name))
    for series in watchers.series_behind(workload):
        if series.name in {"CPUUtilization", CPU.name}:
            yield _Basis(CPU.name, given or allowance(pod.template.spec.long_running, "cpu"), CPU)
        elif given:
            yield _Basis(series.name, given, wants=partial(is_same, series))
