"""What alarms and autoscalers read, by their specs. Pure."""

from collections.abc import Iterable
from math import ceil
from typing import NamedTuple

from msgspec.structs import replace

from tidelog.services.metrics.readings.autoscalers import HELD_SECONDS, SUMMED
from tidelog.services.replay.simulation.demand import Name
from tidelog.shared.messages.samples import as_seen_from
from tidelog.shared.model.alarms.alarm import SLOWEST_INTERVAL, AlarmSpec
from tidelog.shared.model.base import Resource
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.log.inputs import Document
from tidelog.shared.model.scaling.autoscaler import ScalerSpec
from tidelog.shared.model.scaling.metric_targets import Aim


class Watchers(NamedTuple):
    alarms: list[tuple[SeriesName, AlarmSpec]]
    aims: list[tuple[Name, Aim]]
    policies: list[tuple[str, Name]]
    """Each one's name, and its target."""

    @staticmethod
    def among(things: Iterable[Document | Resource]) -> "Watchers":
        found = Watchers([], [], [])
        for thing in things:
            spec, namespace = thing.spec, thing.namespace
            if isinstance(spec, AlarmSpec):
                found.alarms.append((as_seen_from(namespace, spec.series), spec))
            elif isinstance(spec, ScalerSpec):
                found.aims.extend((Name(namespace, spec.target), aim) for aim in spec.aims)
                found.policies.append((thing.name, Name(namespace, spec.target)))
        return found

    def series_behind(self, workload: Name) -> list[SeriesName]:
        """The series of the alarms that invoke the workload's policies."""
        own = {name for name, target in self.policies if target == workload}
        return [s for s, spec in self.alarms if own & {each.policy for each in spec.all_actions}]

    @property
    def names(self) -> set[str]:
        return {series.name for series, _ in self.alarms} | {aim.name for _, aim in self.aims}

    @property
    def look_back(self) -> int:
        """The most seconds of history that a reading covers."""
        ranges = (spec.range_periods * spec.period + spec.interval for _, spec in self.alarms)
        return max([HELD_SECONDS, *ranges, *(aim.period + HELD_SECONDS for _, aim in self.aims)])

    def publish_interval(self, name: str) -> int:
        """How often to publish a constant value, so that no alarm or autoscaler lacks data."""
        periods = [spec.period for series, spec in self.alarms if series.name == name]
        periods += [_publish_interval(aim) for _, aim in self.aims if aim.name == name]
        return min(periods, default=SLOWEST_INTERVAL)


def _publish_interval(aim: Aim) -> int:
    if aim.statistic in SUMMED:
        return aim.period
    # Each new sample of a Value can scale again. Others only need to be kept from expiring.
    return SLOWEST_INTERVAL if aim.basis == "Value" else HELD_SECONDS


def reads(aim: Aim, series: SeriesName) -> bool:
    return (
        not aim.is_per_pod
        and aim.name == series.name
        and aim.namespace in {None, series.namespace}
        and aim.selector.matches(series.dimensions)
    )


def pods_for(load: float, capacity: float) -> int:
    return max(0, ceil(round(load / capacity, 9)))


def is_same(watched: SeriesName, series: SeriesName) -> bool:
    return replace(watched, unit=None) == replace(series, unit=None)
