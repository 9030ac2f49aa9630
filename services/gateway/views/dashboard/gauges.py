"""Which series to draw for a workload, and how, so that they can be read against its thresholds."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from tidelog.services.gateway.http.errors import Problem
from tidelog.services.gateway.metric_queries import ask
from tidelog.shared.backend.interface import Bus
from tidelog.shared.messages import metric_queries as q
from tidelog.shared.messages.samples import OWN_NAMESPACE, as_seen_from, scoped
from tidelog.shared.model.alarms.alarm import SIGNS, Alarm, BaseAlarm
from tidelog.shared.model.alarms.composite import Composite
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.compute.pod_template import allowance
from tidelog.shared.model.compute.template_lookup import template_of
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.scaling.metric_targets import Aim
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.world import World
from tidelog.shared.rules.scale_to_zero import services_of

_MOST_SERIES = 8
"""Each takes a search of the metric history."""
_PATIENCE_SECONDS = 1
_TOTALS = ("requests_per_second", "concurrency")
_UNITS = {"cpu": "Cores", "memory": "Bytes", "latency": "Seconds"}


class Threshold(Struct):
    name: str
    sign: str
    """How an alarm compares, or `=` for an autoscaler's target."""
    value: float


class Gauge(Struct, rename="camel"):
    """A line: each series' statistic, combined, and multiplied by `scale`."""

    name: str
    series: list[SeriesName]
    statistic: str = "Average"
    thresholds: list[Threshold] = []
    unit: str | None = None
    combine: Literal["Sum", "Average"] = "Sum"
    scale: float = 1
    per_pod: bool = False
    """It is a total, to be divided by the number of ready pods."""
    period: int | None = None
    """For a Sum or a SampleCount, the seconds that the thresholds are for."""


def alarms_of(world: World, scalers: list[Scaler]) -> list[BaseAlarm]:
    """Those that call on these policies, and the members of those that are composites."""
    waiting = [
        alarm
        for scaler in scalers
        for alarm in world.users(BaseAlarm, scaler)
        if any(action.means(scaler.name, scaler.spec.target) for action in alarm.spec.all_actions)
    ]
    found: dict[str, BaseAlarm] = {}
    for alarm in waiting:
        if alarm.uid not in found and isinstance(alarm, Composite):
            waiting += filter(None, (world.alarm(alarm.namespace, n) for n in alarm.spec.members))
        found[alarm.uid] = alarm
    return list(found.values())


async def gauges(bus: Bus, world: World, workload: Group | Deployment) -> list[Gauge]:
    """What it is scaled by or, if nothing, its requests or else its CPU."""
    scalers = world.users(Scaler, workload)
    found = [*_of_alarms(alarms_of(world, scalers))]
    for scaler in scalers:
        for aim in scaler.spec.aims:
            gauge = await _of_aim(bus, world, workload, aim)
            gauge.thresholds.append(Threshold(scaler.name, "=", aim.target))
            found.append(gauge)
    if found:
        return found
    if series := _of_services(world, workload, "requests_per_second"):
        return [Gauge("requests_per_second", series)]
    return [Gauge("cpu", [_own(workload, "cpu")], unit="Cores")]


def _of_alarms(alarms: list[BaseAlarm]) -> Iterator[Gauge]:
    """Alarms that read the same figure share a line."""
    lines: dict[object, Gauge] = {}
    for alarm in alarms:
        if isinstance(alarm, Alarm):
            spec, series = alarm.spec, as_seen_from(alarm.namespace, alarm.spec.series)
            period = _summed(spec.any_statistic, spec.period)
            unit = spec.unit or (
                _UNITS.get(series.name) if series.namespace == OWN_NAMESPACE else None
            )
            gauge = Gauge(series.name, [series], spec.any_statistic, unit=unit, period=period)
            lines.setdefault((str(series), gauge.statistic, period), gauge).thresholds.append(
                Threshold(alarm.name, SIGNS[spec.comparison_operator], spec.threshold)
            )
    yield from lines.values()


async def _of_aim(bus: Bus, world: World, workload: Group | Deployment, aim: Aim) -> Gauge:
    if aim.basis == "Utilization":
        whole = _whole(world, workload, aim)
        series = [_own(workload, aim.name)] if whole else []
        return Gauge(aim.name, series, unit="Percent", scale=100 / (whole or 1))
    if aim.is_resource:
        return Gauge(aim.name, [_own(workload, aim.name)], unit=_UNITS[aim.name])
    if aim.is_per_pod and aim.name in _TOTALS:
        return Gauge(aim.name, _of_services(world, workload, aim.name), per_pod=True)
    if aim.is_per_pod:
        return Gauge(aim.name, await _of_pods(bus, workload, aim.name), combine="Average")
    if aim.namespace:
        named = SeriesName(aim.namespace, aim.name, aim.selector.match_labels, aim.unit)
        series = [as_seen_from(workload.namespace, named)]
    else:
        series = [s for s in await _live(bus, aim.name) if aim.selector.matches(s.dimensions)]
    return Gauge(
        aim.name,
        series[:_MOST_SERIES],
        aim.statistic,
        unit=aim.unit,
        per_pod=aim.basis == "AverageValue",
        period=_summed(aim.statistic, aim.period),
    )


def _whole(world: World, workload: Group | Deployment, aim: Aim) -> float:
    """What counts as 100% of a pod."""
    template = template_of(world, workload)
    containers = template.spec.containers if template else ()
    if aim.of_limit:
        return allowance(containers, aim.name)
    return float(sum(container.resources.request(aim.name) for container in containers))


async def _of_pods(bus: Bus, workload: Group | Deployment, name: str) -> list[SeriesName]:
    """The series that its pods share if the metric is scraped, and otherwise some of their own."""
    live, shared = await _live(bus, name), _own(workload, name)
    own = [s for s in live if s.dimensions.get("pod", "").startswith(f"{workload.name}-")]
    is_shared = any(series.dimensions == shared.dimensions for series in live)
    return own[:_MOST_SERIES] if own and not is_shared else [shared]


def _of_services(world: World, workload: Group | Deployment, name: str) -> list[SeriesName]:
    return [
        SeriesName(OWN_NAMESPACE, name, scoped({"service": service.name}, workload.namespace))
        for service in services_of(world, workload)[:_MOST_SERIES]
    ]


def _own(workload: Group | Deployment, name: str) -> SeriesName:
    dimensions = scoped({"workload": str(workload.ref)}, workload.namespace)
    return SeriesName(OWN_NAMESPACE, name, dimensions)


async def _live(bus: Bus, name: str) -> list[SeriesName]:
    with suppress(Problem):
        found = await ask(bus, q.ListSeries(name=name), q.SeriesList, _PATIENCE_SECONDS)
        return [each.series for each in found.items]
    return []


def _summed(statistic: str, period: int) -> int | None:
    return period if statistic in {"Sum", "SampleCount"} else None
