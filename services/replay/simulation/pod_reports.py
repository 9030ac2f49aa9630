"""What a workload's pods report under a load, and which windows watch it."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from tidelog.services.metrics.readings.watches import Watches
from tidelog.services.metrics.series import LiveSeries, Series, series_of
from tidelog.services.metrics.storage.windows import Window, Windows
from tidelog.services.replay.simulation.demand import Load, reported_by, serving, share_of
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.base import Instant
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World


class Route(NamedTuple):
    """A series, and a window that watches it."""

    series: Series
    window: Window


Report = tuple[Route, float, int]
"""A value, and how many samples have it in each second."""


class Routes:
    def __init__(self, world: World, watches: Watches, windows: Windows, live: LiveSeries) -> None:
        self._world, self._watches, self._windows, self._live = world, watches, windows, live

    def has_metric(self, sample: Sample) -> bool:
        return self._watches.is_watched(sample.namespace, sample.name)

    def of(self, sample: Sample) -> list[Route]:
        series = series_of(sample.namespace, sample.name, sample.dimensions, sample.unit)
        if "pod" not in sample.dimensions and self._live.heard.get(series) != inf:
            self._live.admit(series, inf, self._world.settings.max_series)
        return [Route(series, window) for window in self._windows.of(series)]


class PodReports:
    """Holds until the pods, the watches or the load's metrics change, or a warm-up ends.

    Pods that are alike report the same values, so one of them stands for the rest.
    """

    def __init__(
        self,
        world: World,
        workload: Workload,
        load: Load,
        now: Instant,
        routes: Routes,
    ) -> None:
        pods = serving(world, workload)
        self._world, self._pods = world, len(pods)
        alike: dict[Hashable, list[Pod]] = defaultdict(list)
        for pod in pods:
            is_warming = any(
                change.is_warming(pod.created, now) for change in workload.changes if change.warmup
            )
            alike[pod.owner, id(pod.template), pod.host, is_warming].append(pod)
        share = share_of(load, len(pods))
        self._routes = [
            (group[0], list(_routes(reported_by(world, group[0], share, now), group, routes)))
            for group in alike.values()
        ]

    def under(self, load: Load, now: Instant) -> list[Report]:
        share, reports = share_of(load, self._pods), []
        for example, routes in self._routes:
            if routes:
                values = [each.value or 0 for each in reported_by(self._world, example, share, now)]
                reports += [(route, values[index], count) for index, route, count in routes]
        return reports


def _routes(
    samples: list[Sample], pods: list[Pod], routes: Routes
) -> Iterator[tuple[int, Route, int]]:
    """For each of one pod's samples, its place among them, where it goes, and for how many pods."""
    for index, sample in enumerate(samples):
        if "pod" not in sample.dimensions:
            yield from ((index, route, len(pods)) for route in routes.of(sample))
        elif routes.has_metric(sample):
            for pod in pods:
                own = replace(sample, dimensions=sample.dimensions | {"pod": pod.name})
                yield from ((index, route, 1) for route in routes.of(own))
