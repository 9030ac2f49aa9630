"""The metrics to chart for a workload, in the same units as its thresholds and targets."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tidelog.services.gateway.http.errors import ApiError
from tidelog.services.gateway.metric_queries import query_metrics
from tidelog.services.metrics.readings.autoscaler_values import pick
from tidelog.shared.backend.interface import Bus
from tidelog.shared.messages import metric_queries as q
from tidelog.shared.messages.samples import (
    OWN_NAMESPACE,
    is_built_in,
    series_in_namespace,
    with_namespace,
)
from tidelog.shared.model.alarms.alarm import SIGNS, Alarm, BaseAlarm
from tidelog.shared.model.alarms.composite import Composite
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.compute.pod_template import Container, allowance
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
            found.append(_with_target(gauge, Threshold(scaler.name, "=", metric.target)))
    if found:
        return found
    if series := _service_series(world, workload, "requests_per_second"):
        return [Gauge("requests_per_second", series[:_MAX_SERIES])]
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
    if metric.is_resource:
        return _resource_gauge(world, workload, metric)
    if metric.is_per_pod and metric.name in _TOTALS:
        return Gauge(metric.name, _service_series(world, workload, metric.name), per_pod=True)
    if metric.is_per_pod:
        series = await _pod_series(bus, world, workload, metric.name)
        return Gauge(metric.name, series, combine="Average")
    return Gauge(
        metric.name,
        await _external_series(bus, workload.namespace, metric),
        metric.statistic,
        unit=metric.unit,
        per_pod=metric.basis == "AverageValue",
        period=_sum_period(metric.statistic, metric.period),
    )


def _with_target(gauge: Gauge, target: Threshold) -> Gauge:
    """Past the limit it says so. Part of a sum cannot be compared with the target."""
    if (total := len(gauge.series)) <= _MAX_SERIES:
        return replace(gauge, thresholds=[target])
    return replace(
        gauge,
        name=f"{gauge.name} ({_MAX_SERIES} of {total} series)",
        series=gauge.series[:_MAX_SERIES],
        thresholds=[target] if gauge.combine == "Average" else [],
    )


def _resource_gauge(world: World, workload: Group | Deployment, metric: MetricTarget) -> Gauge:
    template = template_of(world, workload)
    containers = template.spec.long_running if template else ()
    series = [_workload_series(workload, metric.name)]
    # The agent reports containers apart only where a pod has several.
    if metric.container and len(containers) > 1:
        containers = tuple(each for each in containers if each.name == metric.container)
        series = [
            _own_series(workload, metric.name, pod=pod.name, container=metric.container)
            for pod in world.pods_of(workload)
        ]
    if metric.basis != "Utilization":
        return Gauge(metric.name, series, unit=_UNITS[metric.name], combine="Average")
    full = _full_utilization(containers, metric)
    scale = 100 / (full or 1)
    return Gauge(
        metric.name, series if full else [], unit="Percent", combine="Average", scale=scale
    )


def _full_utilization(containers: Sequence[Container], metric: MetricTarget) -> float:
    if metric.of_limit:
        return allowance(containers, metric.name)
    return float(sum(container.resources.request(metric.name) for container in containers))


async def _pod_series(
    bus: Bus, world: World, workload: Group | Deployment, name: str
) -> list[SeriesName]:
    """The workload's series if the metric is scraped, and otherwise those of its pods."""
    live, shared = await _live_series(bus, name), _workload_series(workload, name)
    if any(series.dimensions == shared.dimensions for series in live):
        return [shared]
    pods = {pod.name for pod in world.pods_of(workload)}
    return pick((s for s in live if s.dimensions.get("pod") in pods), ["pod"]) or [shared]


async def _external_series(bus: Bus, namespace: str, metric: MetricTarget) -> list[SeriesName]:
    """Those that the autoscaler adds up."""
    labels = metric.selector.match_labels
    if metric.namespace:
        named = SeriesName(metric.namespace, metric.name, labels, metric.unit)
        return [series_in_namespace(namespace, named)]
    live = await _live_series(bus, metric.name)
    own = (each for each in live if _is_in_namespace(each, namespace))
    return pick((each for each in own if metric.selector.matches(each.dimensions)), labels)


def _is_in_namespace(series: SeriesName, namespace: str) -> bool:
    """Only built-in series are kept apart by namespace."""
    if not is_built_in(series.namespace):
        return True
    bare = {key: value for key, value in series.dimensions.items() if key != "namespace"}
    return series == series_in_namespace(namespace, replace(series, dimensions=bare))


def _service_series(world: World, workload: Group | Deployment, name: str) -> list[SeriesName]:
    return [_own_series(workload, name, service=s.name) for s in services_of(world, workload)]


def _workload_series(workload: Group | Deployment, name: str) -> SeriesName:
    return _own_series(workload, name, workload=str(workload.ref))


def _own_series(of: Group | Deployment, name: str, **dimensions: str) -> SeriesName:
    return SeriesName(OWN_NAMESPACE, name, with_namespace(dimensions, of.namespace))


async def _live_series(bus: Bus, name: str) -> list[SeriesName]:
    with suppress(ApiError):
        found = await query_metrics(bus, q.ListSeries(name=name), q.SeriesList, _TIMEOUT_SECONDS)
        return [each.series for each in found.items]
    return []


def _sum_period(statistic: str, period: int) -> int | None:
    return period if statistic in {"Sum", "SampleCount"} else None
