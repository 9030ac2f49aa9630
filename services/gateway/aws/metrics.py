"""CloudWatch's metrics: PutMetricData, ListMetrics, GetMetricStatistics and GetMetricData."""

import json
from datetime import datetime
from math import ceil
from typing import Annotated, Literal, get_args

from msgspec import Meta
from msgspec.structs import replace

from tidelog.services.gateway.aws.account import GROUP, Account
from tidelog.services.gateway.aws.errors import AwsError, InvalidParameterValue
from tidelog.services.gateway.aws.pagination import WithNextToken
from tidelog.services.gateway.aws.parameters import (
    Dimension,
    Name,
    Parameters,
    Text,
    as_dimensions,
    as_instant,
    as_labels,
    as_time,
)
from tidelog.services.gateway.aws.protocols import Data, Map
from tidelog.services.gateway.metric_queries import query_metrics, rejected_series
from tidelog.shared.backend import subjects
from tidelog.shared.manifests.diagnostics import quote
from tidelog.shared.messages import metric_queries as q
from tidelog.shared.messages.samples import (
    Rejection,
    is_built_in,
    read_samples,
    series_in_namespace,
)
from tidelog.shared.model.alarms.alarm import Statistic, percentile_of
from tidelog.shared.model.base import Labels
from tidelog.shared.model.common.series import GROUP_DIMENSION, SeriesName

_SIZES = [
    *("Bytes", "Kilobytes", "Megabytes", "Gigabytes", "Terabytes"),
    *("Bits", "Kilobits", "Megabits", "Gigabits", "Terabits", "Count"),
]
_UNITS = {"Seconds", "Microseconds", "Milliseconds", "Percent", "None"}
_UNITS |= {*_SIZES, *(f"{size}/Second" for size in _SIZES)}
_DAY = 86_400
_RETENTION_SECONDS, _HIGH_RESOLUTION_SECONDS = 16 * _DAY, 3 * 3600
"""How far back data goes, for periods of whole minutes and for shorter periods."""
_MAX_DATAPOINTS = 100_800

Period = Annotated[int, Meta(ge=1, le=455 * _DAY)]


class StatisticSet(Parameters):
    sample_count: float
    sum: float
    minimum: float
    maximum: float


class Datum(Parameters):
    metric_name: Name
    dimensions: tuple[Dimension, ...] = ()
    timestamp: datetime | None = None
    value: float | None = None
    values: tuple[float, ...] | None = None
    counts: tuple[float, ...] | None = None
    statistic_values: StatisticSet | None = None
    unit: str | None = None
    storage_resolution: int = 60
    """Ignored: every sample is stored at a resolution of one second."""


class PutMetricData(Parameters):
    namespace: Name
    metric_data: Annotated[tuple[Datum, ...], Meta(min_length=1)]
    strict_entity_validation: bool = False
    """Ignored: Tidelog has no entities."""


async def put_metric_data(account: Account, given: PutMetricData) -> None:
    """As in CloudWatch, one bad datum fails them all."""
    samples = [_sample(account, given.namespace, datum) for datum in given.metric_data]
    message = json.dumps(samples, ensure_ascii=False).encode()
    good, rejections = read_samples(message, account.now, account.world.settings)
    if not rejections:
        no_room = await rejected_series(account.state.backend.bus, good)
        rejections = [Rejection(*each) for each in no_room.items()]
    if rejections:
        index, reason = rejections[0].index, rejections[0].reason
        where = "MetricData" if index is None else f"MetricData.member.{index + 1}"
        raise InvalidParameterValue(f"{where}: {reason}.")
    await account.state.backend.bus.publish(f"{subjects.SAMPLES}.aws", message)


def _sample(account: Account, namespace: str, datum: Datum) -> Data:
    name, statistic_set = quote(datum.metric_name), datum.statistic_values
    has_values = datum.value is not None or datum.values is not None
    if statistic_set and has_values:
        message = f"{name}: StatisticValues takes the place of Value and Values. Remove one."
        raise AwsError("InvalidParameterCombination", message)
    if not statistic_set and not has_values:
        raise AwsError("MissingParameter", f"{name}: give Value, Values or StatisticValues.")
    check_unit(datum.metric_name, datum.unit)
    if datum.storage_resolution not in {1, 60}:
        raise InvalidParameterValue(f"{name}: StorageResolution is 1 or 60.")
    series = _series(account, Metric(namespace, datum.metric_name, datum.dimensions), datum.unit)
    sample: Data = {
        "namespace": series.namespace,
        "name": series.name,
        "dimensions": series.dimensions,
        "unit": series.unit,
        "time": datum.timestamp and as_instant(datum.timestamp),
        "value": datum.value,
        "values": datum.values,
        "counts": datum.counts,
    }
    if statistic_set:
        sample["statisticValues"] = {
            "sampleCount": statistic_set.sample_count,
            "sum": statistic_set.sum,
            "minimum": statistic_set.minimum,
            "maximum": statistic_set.maximum,
        }
    return {field: value for field, value in sample.items() if value is not None}


def check_unit(metric_name: str, unit: str | None) -> None:
    if unit is not None and unit not in _UNITS:
        known = ", ".join(sorted(_UNITS))
        raise InvalidParameterValue(f"{quote(metric_name)}: the Unit is not one of {known}.")


class Metric(Parameters):
    namespace: Name
    metric_name: Name
    dimensions: tuple[Dimension, ...] = ()


def _series(account: Account, metric: Metric, unit: str | None) -> SeriesName:
    series = SeriesName(metric.namespace, metric.metric_name, as_labels(metric.dimensions), unit)
    if not f"{series} {unit}".isprintable():
        raise InvalidParameterValue(
            "No metric has a control character in its name, dimensions or unit."
        )
    stored = series_in_namespace(account.namespace, series)
    account.caller.require_series(account.world, stored)
    return stored


class DimensionFilter(Parameters):
    name: Name
    value: Name | None = None

    def is_in(self, dimensions: Labels) -> bool:
        return self.name in dimensions and self.value in {None, dimensions[self.name]}


class ListMetrics(WithNextToken, kw_only=True):
    namespace: Name | None = None
    metric_name: Name | None = None
    dimensions: tuple[DimensionFilter, ...] = ()
    recently_active: Literal["PT3H"] | None = None
    """Ignored: only recently active series are ever listed."""
    include_linked_accounts: bool = False
    """Ignored: Tidelog has no linked accounts."""


async def list_metrics(account: Account, given: ListMetrics) -> Data:
    offset = max(given.sort_key[1], 0) if given.sort_key else 0
    wanted = given.dimensions
    # A group's AWS name may differ from its stored name, so that dimension is filtered below.
    values = {d.name: d.value for d in wanted if d.value and d.name != GROUP_DIMENSION}
    question = q.ListSeries(given.namespace, given.metric_name, values, offset=offset)
    found = await query_metrics(account.state.backend.bus, question, q.SeriesList)
    allowed = (
        each for each in found.items if account.caller.sees_series(account.world, each.series)
    )
    visible = (_with_aws_name(account, each.series) for each in allowed)
    # Series that differ only in their unit are listed as one metric.
    metrics = {
        str(series): {
            "Namespace": series.namespace,
            "MetricName": series.name,
            "Dimensions": as_dimensions(series.dimensions),
        }
        for series in visible
        if series and all(each.is_in(series.dimensions) for each in wanted)
    }
    end = offset + len(found.items)
    token = given.token(("", end, 0)) if end < found.total else None
    return {"Metrics": list(metrics.values()), "NextToken": token}


def _with_aws_name(account: Account, series: SeriesName) -> SeriesName | None:
    """The series under its AWS name, or None if it is about another namespace's resources."""
    if not is_built_in(series.namespace):
        return series
    dimensions = {key: value for key, value in series.dimensions.items() if key != "namespace"}
    if series.name == "CPUUtilization" and (group := dimensions.get(GROUP_DIMENSION)):
        dimensions[GROUP_DIMENSION] = account.name_of(GROUP, group)
    named = replace(series, dimensions=dimensions)
    return named if series_in_namespace(account.namespace, named) == series else None


class GetMetricStatistics(Metric, kw_only=True):
    start_time: datetime
    end_time: datetime
    period: Period
    statistics: Annotated[tuple[Statistic, ...], Meta(max_length=5)] = ()
    extended_statistics: Annotated[tuple[Name, ...], Meta(max_length=10)] = ()
    unit: Name | None = None


async def get_metric_statistics(account: Account, given: GetMetricStatistics) -> Data:
    statistics = (*given.statistics, *map(_statistic, given.extended_statistics))
    if not statistics:
        raise AwsError("InvalidParameterCombination", "Give Statistics or ExtendedStatistics.")
    starts = _periods(given.start_time, given.end_time, given.period)
    # Counted before rounding, or "the last day, by the minute" would be one too many.
    asked = int((as_instant(given.end_time) - as_instant(given.start_time)) / given.period)
    if asked > q.MAX_PERIODS:
        raise AwsError(
            "InvalidParameterCombination",
            f"That is {asked:,} datapoints, over the limit of {q.MAX_PERIODS:,}. "
            "Raise Period, or ask for less time.",
        )
    series = _series(account, given, given.unit)
    found = await _read(account, series, starts, statistics)
    datapoints = []
    # Each unit has datapoints of its own.
    for unit in (unit or "None" for unit in found.units):
        own = found
        if len(found.units) > 1:
            own = await _read(account, replace(series, unit=unit), starts, statistics)
        datapoints += [_datapoint(period, unit, given) for period in own.periods]
    return {"Label": given.metric_name, "Datapoints": datapoints}


def _datapoint(period: q.Period, unit: str, given: GetMetricStatistics) -> Data:
    values = period.values
    extended = Map({name: values[name] for name in given.extended_statistics if name in values})
    return {
        "Timestamp": as_time(period.start),
        **{name: values.get(name) for name in given.statistics},
        "Unit": unit,
        "ExtendedStatistics": extended or None,
    }


class MetricStat(Parameters):
    metric: Metric
    period: Period
    stat: Name
    unit: Name | None = None


class QueryName(Parameters, kw_only=True):
    id: Name
    label: Text | None = None
    return_data: bool = True


class MetricQuery(QueryName, kw_only=True):
    metric_stat: MetricStat


class GetMetricData(WithNextToken, kw_only=True):
    metric_data_queries: Annotated[tuple[MetricQuery, ...], Meta(min_length=1, max_length=500)]
    start_time: datetime
    end_time: datetime
    scan_by: Literal["TimestampDescending", "TimestampAscending"] = "TimestampDescending"
    max_datapoints: Annotated[int, Meta(ge=1)] = _MAX_DATAPOINTS


async def get_metric_data(account: Account, given: GetMetricData) -> Data:
    """A page may end partway through a query's datapoints. The next page resumes there."""
    queries = given.metric_data_queries
    if len({query.id for query in queries}) < len(queries):
        raise InvalidParameterValue("Each of the MetricDataQueries needs an Id of its own.")
    sign = 1 if given.scan_by == "TimestampAscending" else -1
    resume, remaining = given.sort_key, min(given.max_datapoints, _MAX_DATAPOINTS)
    results, token = [], None
    for number, query in enumerate(queries):
        if not query.return_data or (resume and number < resume[1]):
            continue
        points = sorted(
            (("", number, sign * start), start, value)
            for start, value in (await _values(account, query.metric_stat, given)).items()
        )
        points = [point for point in points if not resume or point[0] >= resume]
        page, rest = points[:remaining], points[remaining:]
        results.append(
            {
                "Id": query.id,
                "Label": query.label or query.metric_stat.metric.metric_name,
                "Timestamps": [as_time(start) for _, start, _ in page],
                "Values": [value for _, _, value in page],
                "StatusCode": "PartialData" if rest else "Complete",
            }
        )
        remaining -= len(page)
        if rest:
            token = given.token(rest[0][0])
            break
    return {"MetricDataResults": results, "NextToken": token, "Messages": []}


async def _values(account: Account, stat: MetricStat, given: GetMetricData) -> dict[int, float]:
    name, series = _statistic(stat.stat), _series(account, stat.metric, stat.unit)
    starts = _periods(given.start_time, given.end_time, stat.period)
    periods = (await _read(account, series, starts, (name,))).periods
    return {period.start: period.values[name] for period in periods if name in period.values}


def _statistic(name: str) -> str:
    if name not in get_args(Statistic) and percentile_of(name) is None:
        known = ", ".join(get_args(Statistic))
        raise InvalidParameterValue(
            f"The statistic {quote(name)} is not supported. Use {known}, or p0 to p100."
        )
    return name


def _periods(start_time: datetime, end_time: datetime, period: int) -> range:
    """Each period's start. The first rounds down to a minute, or to the period if shorter."""
    start, end, step = as_instant(start_time), as_instant(end_time), min(period, 60)
    if start >= end:
        raise InvalidParameterValue("StartTime must come before EndTime.")
    if period % step:
        raise InvalidParameterValue("Period is 1 to 59 seconds, or a multiple of 60.")
    return range(int(start) // step * step, ceil(end / step) * step, period)


async def _read(
    account: Account, series: SeriesName, starts: range, statistics: tuple[str, ...]
) -> q.Statistics:
    """Skips periods older than the retention, which limits the size of the response."""
    oldest = int(account.now) - (
        _HIGH_RESOLUTION_SECONDS if starts.step < 60 else _RETENTION_SECONDS
    )
    first = starts.start + max(0, oldest - starts.start) // starts.step * starts.step
    if first >= starts.stop:
        return q.Statistics([])
    question = q.GetStatistics(series, first, starts.stop, starts.step, statistics)
    return await query_metrics(account.state.backend.bus, question, q.Statistics)
