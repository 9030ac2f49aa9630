"""Feeds samples to the metrics service's storage, just before each reading needs them.

A sample has no effect until a reading, so none needs a timer. The samples that pods would send
each second are added in bulk, for as long as they stay the same.
"""

from collections.abc import Callable, Iterator
from math import floor, inf
from typing import NamedTuple

from tidelog.services.metrics.forecasting.forecasts import Forecasts
from tidelog.services.metrics.readings.watches import Watches
from tidelog.services.metrics.series import LiveSeries, Series
from tidelog.services.metrics.storage.buckets import Bucket, Measured, Point
from tidelog.services.metrics.storage.history import History
from tidelog.services.metrics.storage.records import Cursor
from tidelog.services.replay.simulation.demand import (
    Demand,
    WorkloadName,
    at_services,
    serving,
)
from tidelog.services.replay.simulation.pod_reports import PodReports, Report, Routes
from tidelog.shared.messages.samples import OWN_NAMESPACE, Sample, with_namespace
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World

_KEPT_LONGER_SECONDS = 2
_SLIDE_SECONDS = 3


class PodSample(NamedTuple):
    """A recorded sample that is valid only while the workload has the same pods as it had then."""

    arrival: Instant
    workload: WorkloadName
    point: Point


Arrival = Point | PodSample | Demand


def mean_of(value: Measured) -> float:
    if isinstance(value, float):
        return value
    (bucket := Bucket()).add(value)
    return bucket.total / (bucket.count or 1)


def held(series: Series, value: float, time: Instant, end: Instant, every: int) -> Iterator[Point]:
    """A value that is published again and again, for as long as it holds."""
    while time < end:
        yield Point(series, time, value, time)
        time += every


class Feed:
    def __init__(
        self,
        arrivals: Iterator[Arrival],
        world: World,
        history: History,
        clock: Callable[[], Instant],
    ) -> None:
        self.live = LiveSeries()
        self.watches = Watches(history, self.catch_up, clock)
        self.forecasts = Forecasts(world, history)
        self.watches.on_change.append(self._invalidate)
        self._arrivals = arrivals
        self._next = next(arrivals, None)
        self._world = world
        self._history = history
        self._clock = clock
        self._demands: dict[WorkloadName, Demand] = {}
        self._diverged: set[WorkloadName] = set()
        """The workloads whose simulated pods differ from the recorded ones."""
        self._arrived: list[Point] = []
        self._second = second_after(clock())
        """The first second for which pods have not reported yet."""
        self._routes = Routes(world, self.watches, history.windows, self.live)
        self._pods: dict[WorkloadName, PodReports] | None = None
        """Of the workloads that have diverged."""
        self._each_second: list[Report] | None = None
        self._newest: tuple[list[Report], int] = [], 0
        """The latest second's reports, not yet given to the windows that need only those."""
        self._slid = -inf
        self._valid_until: Instant = inf
        """When a warm-up ends, which changes the pods' samples without a commit."""

    @property
    def next_change(self) -> Instant:
        return min(self._next.arrival if self._next else inf, self._valid_until)

    @property
    def has_unreported_change(self) -> bool:
        """Whether something has changed since pods last reported."""
        return self._each_second is None

    @property
    def has_real_pods(self) -> bool:
        """Whether there are recorded samples of individual pods."""
        return any(demand.recorded_pods for demand in self._demands.values())

    def notice(self, changed: list[Resource]) -> None:
        if any(isinstance(resource, Pod | Workload) for resource in changed):
            self._invalidate()

    def advance(self) -> None:
        """Feed all that is due. Call it before the world changes, as past samples depend on it."""
        now = self._clock()
        while (arrival := self._next) and arrival.arrival <= now:
            if isinstance(arrival, Demand):
                self._report(until=arrival.arrival)
                self._take_demand(arrival)
            elif isinstance(arrival, Point):
                self._arrived.append(arrival)
            else:
                if arrival.arrival >= self._second + 0.5:
                    self._report(until=arrival.arrival)
                if arrival.workload not in self._diverged:
                    self._arrived.append(arrival.point)
            self._next = next(self._arrivals, None)
        self._report(until=now)

    async def catch_up(self) -> None:
        self.advance()
        self._give_newest()
        now, history = self._clock(), self._history
        self.live.expire(now)
        if self._arrived:
            points, self._arrived = self._arrived, []
            limit = self._world.settings.max_series
            for point in points:
                self.live.admit(point.series, now, limit)
            await history.roll_up()
            await history.append(points, Cursor())
        if now >= self._slid + _SLIDE_SECONDS:
            self._slid = now
            history.windows.slide(now - _KEPT_LONGER_SECONDS)

    def _take_demand(self, demand: Demand) -> None:
        old, self._demands[demand.workload] = self._demands.get(demand.workload), demand
        if old is None or (old.recorded_pods, [*old.load]) != (
            demand.recorded_pods,
            [*demand.load],
        ):
            self._invalidate()
        self._each_second = None

    def _invalidate(self) -> None:
        """Which series are reported, or watched, may have changed."""
        self._give_newest()
        self._each_second = self._pods = None

    def _is_as_recorded(self, demand: Demand) -> bool:
        workload = demand.workload.find(self._world)
        pods = serving(self._world, workload) if workload else ()
        return demand.recorded_pods == frozenset(pod.name for pod in pods)

    def _report(self, until: Instant) -> None:
        """Add the samples that pods report in the middle of each second."""
        end = second_after(until)
        while self._second < end:
            first = self._second
            if first + 0.5 >= self._valid_until:
                self._invalidate()
            if self._each_second is None:
                self._each_second = self._current_reports(first + 0.5)
            self._second = max(first + 1, second_after(min(until, self._valid_until)))
            self._newest = self._each_second, self._second - 1
            for report in self._each_second:
                if report[0].window.watch.selector is None:
                    _fill(report, first, self._second)

    def _give_newest(self) -> None:
        """Only autoscalers watch by a selector, and they take the newest second."""
        (reports, second), self._newest = self._newest, ([], 0)
        for (series, window), value, count in reports:
            if window.watch.selector is not None:
                window.take(
                    Point(series, second, value if count == 1 else [(value, count)], second)
                )

    def _current_reports(self, now: Instant) -> list[Report]:
        if self._pods is None:
            self._pods = self._find_pods(now)
        reports: list[Report] = []
        for name, pods in self._pods.items():
            reports += pods.under(self._demands[name].load, now)
        for sample in self._of_workloads():
            reports += [(route, sample.value or 0, 1) for route in self._routes.of(sample)]
        return reports

    def _find_pods(self, now: Instant) -> dict[WorkloadName, PodReports]:
        found, self._valid_until = {}, inf
        self._diverged = {n for n, each in self._demands.items() if not self._is_as_recorded(each)}
        for name, demand in self._demands.items():
            if name in self._diverged and (workload := name.find(self._world)):
                warm = (change.warm_at(now) for change in workload.changes if change.finished)
                self._valid_until = min([self._valid_until, *(time for time in warm if time > now)])
                found[name] = PodReports(self._world, workload, demand.load, now, self._routes)
        return found

    def _of_workloads(self) -> Iterator[Sample]:
        """The samples that the router and the metrics service would make."""
        world = self._world
        for name in self._pods or ():
            if (demand := self._demands[name]).recorded_pods is None and (
                workload := name.find(world)
            ):
                yield from at_services(world, workload, demand.load)
        if self.watches.is_watched(OWN_NAMESPACE, "ready_pods"):
            for workload in world.all(Workload):
                if workload.owner is None:
                    own = with_namespace({"workload": str(workload.ref)}, workload.namespace)
                    ready = len(serving(world, workload))
                    yield Sample("ready_pods", ready, OWN_NAMESPACE, own, "Count")


def second_after(time: Instant) -> int:
    """The first second whose midpoint is after this time."""
    return floor(time + 0.5)


def _fill(report: Report, first: int, end: int) -> None:
    (series, window), value, count = report
    width = window.watch.width
    first = max(first, end - window.watch.span - width)
    while first < end:
        last = min(end, first - first % width + width)
        window.take(Point(series, first, [(value, count * (last - first))], first))
        first = last
