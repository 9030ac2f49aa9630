"""The metrics to chart for a workload, in the same units as its thresholds and targets."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from tidelog.services.gateway.http.errors import ApiError
from tidelog.services.gateway.metric_queries import query_metrics
from tidelog.shared.backend.interface import Bus
from tidelog.shared.messages import metric_queries as q
from tidelog.shared.messages.samples import OWN_NAMESPACE, series_in_namespace, with_namespace
from tidelog.shared.model.alarms.alarm import SIGNS, Alarm, BaseAlarm
from tidelog.shared.model.alarms.composite import Composite
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.compute.pod_template import allowance
from tidelog.shared.model.compute.template_lookup import template_of
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.scaling.metric_targets import MetricTarget
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.world import World
from tidelog.shared.rules.service_selection import services_of

_MAX_SERIES = 8
"""Each series costs a query of the metric history."""
_TIMEOUT_SECONDS = 1
_TOTALS = ("requests_per_second", "concurrency")
_UNITS = {"cpu": "Cores", "memory": "Bytes", "latency": "Seconds"}


class Threshold(Struct):
    name: str
    sign: str
    """An alarm's comparison operator, or `=` for an autoscaler's target."""
    value: float


class Gauge(Struct, rename="camel"):
    """A line on a chart: each series' statistic, combined, and multiplied by `scale`."""

    name: str
    series: list[SeriesName]
    statistic: str = "Average"
    thresholds: list[Threshold] = []
    unit: str | None = None
    combine: Literal["Sum", "Average"] = "Sum"
    scale: float = 1
    per_pod: bool = False
    """Whether the value is a total, to be divided by the number of ready pods."""
    period: int | None = None
    """For a Sum or a SampleCount, the period in seconds that the thresholds refer to."""


def alarms_of(world: World, scalers: list[Scaler]) -> list[BaseAlarm]:
    """The alarms that trigger these policies, including the members of composite alarms."""
    queue = [
        alarm
        for scaler in scalers
        for alarm in world.referrers(BaseAlarm, scaler)
        if any(action.means(scaler.name, scaler.spec.target) for action in alarm.spec.all_actions)
    ]
    found: dict[str, BaseAlarm] = {}
    for alarm in queue:
        if alarm.uid not in found and isinstance(alarm, Composite):
            members = (world.alarm(alarm.namespace, name) for name in alarm.spec.members)
            queue += [member for member in members if member]
        found[alarm.uid] = alarm
    return list(found.values())


async def gauges(bus: Bus, world: World, workload: Group | Deployment) -> list[Gauge]:
    """The metrics that scale the workload. If there are none, its request rate, or its CPU."""
    scalers = world.referrers(Scaler, workload)
    found = [*_alarm_gauges(alarms_of(world, scalers))]
    for scaler in scalers:
        for metric in scaler.spec.metric_targets:
            gauge = await _target_gauge(bus, world, workload, metric)
            gauge.thresholds.append(Threshold(scaler.name, "=", metric.target))
            found.append(gauge)
    if found:
        return found
    if series := _service_series(world, workload, "requests_per_second"):
        return [Gauge("requests_per_second", series)]
    return [Gauge("cpu", [_workload_series(workload, "cpu")], unit="Cores")]


def _alarm_gauges(alarms: list[BaseAlarm]) -> Iterator[Gauge]:
    """Alarms on the same series, statistic and period share a line."""
    lines: dict[object, Gauge] = {}
    for alarm in alarms:
        if isinstance(alarm, Alarm):
            spec, series = alarm.spec, series_in_namespace(alarm.namespace, alarm.spec.series)
            period = _sum_period(spec.any_statistic, spec.period)
            unit = spec.unit or (
                _UNITS.get(series.name) if series.namespace == OWN_NAMESPACE else None
            )
            gauge = Gauge(series.name, [series], spec.any_statistic, unit=unit, period=period)
            lines.setdefault((str(series), gauge.statistic, period), gauge).thresholds.append(
                Threshold(alarm.name, SIGNS[spec.comparison_operator], spec.threshold)
            )
    yield from lines.values()


async def _target_gauge(
    bus: Bus, world: World, workload: Group | Deployment, metric: MetricTarget
) -> Gauge:
    if metric.basis == "Utilization":
        capacity = _pod_capacity(world, workload, metric)
        series = [_workload_series(workload, metric.name)] if capacity else []
        return Gauge(metric.name, series, unit="Percent", scale=100 / (capacity or 1))
    if metric.is_resource:
        return Gauge(
            metric.name, [_workload_series(workload, metric.name)], unit=_UNITS[metric.name]
        )
    if metric.is_per_pod and metric.name in _TOTALS:
        return Gauge(metric.name, _service_series(world, workload, metric.name), per_pod=True)
    if metric.is_per_pod:
        return Gauge(metric.name, await _pod_series(bus, workload, metric.name), combine="Average")
    if metric.namespace:
        named = SeriesName(metric.namespace, metric.name, metric.selector.match_labels, metric.unit)
        series = [series_in_namespace(workload.namespace, named)]
    else:
        series = [
            s for s in await _live_series(bus, metric.name) if metric.selector.matches(s.dimensions)
        ]
    return Gauge(
        metric.name,
        series[:_MAX_SERIES],
        metric.statistic,
        unit=metric.unit,
        per_pod=metric.basis == "AverageValue",
        period=_sum_period(metric.statistic, metric.period),
    )


def _pod_capacity(world: World, workload: Group | Deployment, metric: MetricTarget) -> float:
    """The request or limit that counts as 100% utilization of one pod."""
    template = template_of(world, workload)
    containers = template.spec.long_running if template else ()
    if metric.of_limit:
        return allowance(containers, metric.name)
    return float(sum(container.resources.request(metric.name) for container in containers))


async def _pod_series(bus: Bus, workload: Group | Deployment, name: str) -> list[SeriesName]:
    """The workload's series if the metric is scraped, and otherwise some per-pod series."""
    live, shared = await _live_series(bus, name), _workload_series(workload, name)
    own = [s for s in live if s.dimensions.get("pod", "").startswith(f"{workload.name}-")]
    is_shared = any(series.dimensions == shared.dimensions for series in live)
    return own[:_MAX_SERIES] if own and not is_shared else [shared]


def _service_series(world: World, workload: Group | Deployment, name: str) -> list[SeriesName]:
    return [
        SeriesName(
            OWN_NAMESPACE, name, with_namespace({"service": service.name}, workload.namespace)
        )
        for service in services_of(world, workload)[:_MAX_SERIES]
    ]


def _workload_series(workload: Group | Deployment, name: str) -> SeriesName:
    dimensions = with_namespace({"workload": str(workload.ref)}, workload.namespace)
    return SeriesName(OWN_NAMESPACE, name, dimensions)


async def _live_series(bus: Bus, name: str) -> list[SeriesName]:
    with suppress(ApiError):
        found = await query_metrics(bus, q.ListSeries(name=name), q.SeriesList, _TIMEOUT_SECONDS)
        return [each.series for each in found.items]
    return []


def _sum_period(statistic: str, period: int) -> int | None:
    return period if statistic in {"Sum", "SampleCount"} else None
