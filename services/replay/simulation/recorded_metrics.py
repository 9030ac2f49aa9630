"""Turns recorded metric history into a simulation's input.

Published samples are replayed as they arrived. Per-pod samples depend on how many pods there were,
so they are also added up into the workload's demand, which a different set of pods can share.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import lru_cache
from heapq import heappop, heappush
from itertools import chain, groupby
from math import ceil, inf
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from tidelog.services.metrics.series import Series, parse
from tidelog.services.metrics.storage.buckets import MINUTE, Bucket, Point
from tidelog.services.metrics.storage.gaps import GAP_PREFIX
from tidelog.services.replay.simulation.demand import (
    CONCURRENCY,
    CPU,
    MEMORY,
    REQUESTS,
    Demand,
    Load,
    Metric,
    WorkloadName,
)
from tidelog.services.replay.simulation.feed import Arrival, PodSample, held, mean_of, second_after
from tidelog.services.replay.simulation.input_file import InputFile, WhatIfJob
from tidelog.services.replay.simulation.recorded_log import Recording, ServingChange
from tidelog.services.replay.simulation.watched_series import Watchers
from tidelog.shared.messages.samples import EC2_NAMESPACE, OWN_NAMES, OWN_NAMESPACE, StatisticSet
from tidelog.shared.model.base import Instant, Target

_GROUP_CPU = (EC2_NAMESPACE, "CPUUtilization", "Percent")
_SAMPLE_SECONDS = 1.2
_MAX_SKIP_SECONDS = 3
_DISORDER_SECONDS = 5
_SILENT_SECONDS = 30
"""A longer gap means an outage: the metrics service records host counts every ten seconds."""


class _Origin(NamedTuple):
    """Where a series comes from. Without a metric, it is an aggregate of the workload's pods."""

    workload: WorkloadName
    pod: str = ""
    metric: Metric | None = None


class _ServingPods:
    """The pods that served a workload, with what each last reported."""

    def __init__(self) -> None:
        self.latest: dict[str, dict[Metric, float]] = {}
        self._changed = self._counted = -inf
        self._load: Load = {}

    def change(self, change: ServingChange) -> Load:
        """Returns the load. It stays when pods fail, and drops when the workload scales to zero."""
        self._changed = change.time
        if change.is_serving:
            self.latest[change.pod] = {}
        else:
            del self.latest[change.pod]
        if not (change.is_wanted or self.latest):
            self._load = _idle(self._load)
        return self._load

    def load(self, now: Instant) -> Load:
        """The total load. Seconds in which pods came or went are skipped.

        Their sums are false peaks or dips, which an autoscaler would take for noise for a minute.
        """
        if now > min(self._changed + _SAMPLE_SECONDS, self._counted + _MAX_SKIP_SECONDS):
            values: dict[Metric, list[float]] = defaultdict(list)
            for reported in self.latest.values():
                for metric, value in reported.items():
                    values[metric].append(value)
            self._load = {
                m: sum(each) if m.is_shared else fmean(each) for m, each in values.items()
            }
            self._counted = now
        return self._load


class RecordedMetrics:
    def __init__(
        self, input_file: InputFile, recording: Recording, watchers: Watchers, job: WhatIfJob
    ) -> None:
        self.heard: set[str] = set()
        """The names of the metrics that have had a sample so far."""
        self.replayed: set[str] = set()
        """Those of them that are replayed as they were published."""
        self.shared: set[str] = set()
        """Those that pods reported."""
        self.silence: tuple[Instant, Instant] | None = None
        """The first interval with no samples at all, not even built-in ones."""
        self._input_file, self._recording, self._watchers = input_file, recording, watchers
        self._since, self._start, self._end = job.since, job.start, job.end
        self._names = watchers.names
        if watchers.metric_targets or "CPUUtilization" in self._names:
            # An autoscaler also reads these to choose which pod goes, and whether to sleep.
            self._names |= {CPU.name, CONCURRENCY.name, REQUESTS.name}
        self._of_workloads = {series.name for series, _ in watchers.alarms} | {
            metric.name for _, metric in watchers.metric_targets if not metric.is_per_pod
        }
        self._is_wanted = lru_cache(2**16)(self._wants)
        self._origin = lru_cache(2**16)(self._find_origin)
        first = next((point.arrival for point in input_file.samples()), inf)
        self._minutes = self._read_minutes(first) if first > self._since else {}
        self.raw_from = first
        """Before then, only rollups are left."""
        if self._minutes and first < inf:
            self.raw_from = ceil(first / MINUTE) * MINUTE

    @property
    def is_coarse(self) -> bool:
        return any(minute + MINUTE > self._start for minute in self._minutes)

    def arrivals(self) -> Iterator[Arrival]:
        return chain(self._from_minutes(), self._from_samples())

    def _wants(self, series: Series) -> bool:
        if series.startswith(GAP_PREFIX):
            return True
        namespace, name, _ = series.split("\n", 2)
        # Each of a pod's samples is also sent as its workload's, which few readers need.
        if (
            namespace == OWN_NAMESPACE
            and name in {CPU.name, MEMORY.name}
            and "\nworkload\t" in series
        ):
            return name in self._of_workloads
        return name in self._names

    def _samples(self) -> Iterator[Point]:
        first = max(self._since, self.raw_from)
        last = first if self._minutes else max(self._since, self._start)
        is_wanted, end = self._is_wanted, self._end
        for point in self._input_file.samples():
            arrival, wanted = point.arrival, is_wanted(point.series)
            if wanted and point.series.startswith(GAP_PREFIX):
                if point.time >= first and arrival <= end:
                    yield replace(point, arrival=max(arrival, first))
            elif first <= arrival <= end:
                if arrival > last:
                    self._note_gap(last, arrival)
                    last = arrival
                if wanted:
                    yield point
            elif arrival > end + _DISORDER_SECONDS:
                break
        self._note_gap(last, self._end)

    def _note_gap(self, since: Instant, until: Instant) -> None:
        if until > max(since + _SILENT_SECONDS, self._start):
            self.silence = self.silence or (since, until)

    def _find_origin(self, series: Series) -> _Origin | None:
        if series.startswith(GAP_PREFIX):
            return None
        name = parse(series)
        others = dict(name.dimensions)
        namespace, pod = others.pop("namespace", "default"), others.pop("pod", "")
        self.heard.add(name.name)
        if workload := self._recording.owners.get(pod):
            self.shared.add(name.name)
            metric = Metric(name.name, name.namespace, tuple(others.items()))
            return _Origin(workload, pod, metric)
        if name.namespace == OWN_NAMESPACE and "workload" in others and name.name != "restarts":
            kind, _, called = others["workload"].partition("/")
            return _Origin(WorkloadName(namespace, Target(kind, called)))
        group = others.get("AutoScalingGroupName")
        if group and (name.namespace, name.name, name.unit) == _GROUP_CPU:
            return _Origin(WorkloadName(namespace, Target("AutoScalingGroup", group)))
        if name.name in self._watchers.names and not pod:
            self.replayed.add(name.name)
        return None

    def _from_samples(self) -> Iterator[Arrival]:
        serving_changes, owners = deque(self._recording.serving_changes), self._recording.owners
        pod_sets: dict[WorkloadName, _ServingPods] = defaultdict(_ServingPods)
        first = int(min(max(self._since, self.raw_from), self._end + 1))

        def apply_serving_changes(until: float) -> Iterator[Demand]:
            while (
                serving_changes
                and (second := max(first, second_after(serving_changes[0].time))) <= until
            ):
                change = serving_changes.popleft()
                pod_set = pod_sets[workload := owners[change.pod]]
                yield Demand(second, workload, pod_set.change(change), frozenset(pod_set.latest))

        for second, group in groupby(
            _in_order(self._samples()), key=lambda point: int(point.arrival)
        ):
            yield from apply_serving_changes(second)
            points: list[Arrival] = []
            reported: dict[WorkloadName, _ServingPods] = {}
            for point in group:
                if (origin := self._origin(point.series)) is None:
                    points.append(point)
                elif "\nready_pods\n" not in point.series:
                    points.append(PodSample(point.arrival, origin.workload, point))
                    pod_set = pod_sets[origin.workload]
                    if origin.metric and origin.pod in pod_set.latest:
                        pod_set.latest[origin.pod][origin.metric] = mean_of(point.value)
                        reported[origin.workload] = pod_set
            for workload, pod_set in reported.items():
                yield Demand(
                    second, workload, pod_set.load(second + 0.5), frozenset(pod_set.latest)
                )
            yield from points
        yield from apply_serving_changes(self._end)

    def _read_minutes(self, first_sample: Instant) -> dict[int, dict[Series, Bucket]]:
        """The rollups from before the first raw sample. Empty if there is no whole minute."""
        minutes: dict[int, dict[Series, Bucket]] = defaultdict(dict)
        for point in self._input_file.minutes(self._is_wanted):
            if self._since - MINUTE < point.time < min(first_sample, self._end):
                minutes[int(point.time)].setdefault(point.series, Bucket()).add(point.value)
        return minutes if minutes and min(minutes) + MINUTE <= first_sample else {}

    def _from_minutes(self) -> Iterator[Arrival]:
        loads: dict[WorkloadName, Load] = {}
        end = ceil(min(self.raw_from, self._end))
        for minute in range(min(self._minutes, default=end), end, MINUTE):
            reported: dict[WorkloadName, dict[Metric, list[Bucket]]] = defaultdict(dict)
            points: list[Point] = []
            for series, bucket in self._minutes.get(minute, {}).items():
                if (origin := self._origin(series)) is None:
                    points += self._published(series, minute, bucket)
                elif origin.metric:
                    reported[origin.workload].setdefault(origin.metric, []).append(bucket)
            for workload in [each for each in loads if each not in reported]:
                yield Demand(minute, workload, _idle(loads.pop(workload)))
            for workload, metrics in reported.items():
                loads[workload] = {m: _load(m, each) for m, each in metrics.items()}
                yield Demand(minute, workload, loads[workload])
            yield from sorted(points, key=lambda point: point.arrival)

    def _published(self, series: Series, minute: int, bucket: Bucket) -> Iterator[Point]:
        name = parse(series)
        if series.startswith(GAP_PREFIX):
            return  # A minute's average hides any gap in it.
        if "service" in name.dimensions and name.name in {REQUESTS.name, CONCURRENCY.name}:
            return  # Those follow from the demand.
        if (every := self._watchers.publish_interval(name.name)) >= MINUTE:
            whole = StatisticSet(bucket.count, bucket.total, bucket.least, bucket.greatest)
            yield Point(series, minute, whole, minute)
        else:
            yield from held(series, bucket.total / bucket.count, minute, minute + MINUTE, every)


def _in_order(points: Iterator[Point]) -> Iterator[Point]:
    """By arrival. One ingest buffer can lag behind the other, and a gap is stored at its end."""
    waiting: list[tuple[Instant, int, Point]] = []
    for number, point in enumerate(points):
        heappush(waiting, (point.arrival, number, point))
        while waiting[0][0] < point.arrival - _DISORDER_SECONDS:
            yield heappop(waiting)[2]
    while waiting:
        yield heappop(waiting)[2]


def _idle(load: Load) -> Load:
    return {metric: 0 if metric.is_shared else value for metric, value in load.items()}


def _load(metric: Metric, pods: list[Bucket]) -> float:
    """The average load over a minute in which pods may have come and gone."""
    total, count = sum(each.total for each in pods), sum(each.count for each in pods)
    if not metric.is_shared:
        return total / count
    is_each_second = metric.namespace == OWN_NAMESPACE and metric.name in OWN_NAMES
    return total / (MINUTE if is_each_second else max(each.count for each in pods))
