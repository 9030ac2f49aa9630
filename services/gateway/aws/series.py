"""The series of an alarm or a policy: in parameters of its own, or alone under `Metrics`."""

from tidelog.services.gateway.aws.errors import ValidationError
from tidelog.services.gateway.aws.metrics import Metric, MetricQuery, QueryName
from tidelog.services.gateway.aws.parameters import (
    all_fields,
    as_dimensions,
)
from tidelog.services.gateway.aws.protocols import Data
from tidelog.shared.model.alarms.alarm import AlarmSpec, percentile_of
from tidelog.shared.model.base import Labels

NO_METRIC_MATH = "Tidelog has no metric math. Give one series under Metrics."


def parse_series(given: Data, queries: tuple[MetricQuery, ...]) -> Data:
    """The parameters that `Metrics` stands for. None of them may be in `given` too."""
    if len(queries) > 1:
        raise ValidationError(NO_METRIC_MATH)
    stat = queries[0].metric_stat
    is_percentile = percentile_of(stat.stat) is not None
    series = all_fields(stat.metric, Metric) | {
        "Period": stat.period,
        "Unit": stat.unit,
        "Statistic": None if is_percentile else stat.stat,
        "ExtendedStatistic": stat.stat if is_percentile else None,
    }
    if twice := [name for name in series if given[name] is not None]:
        raise ValidationError(f"Metrics takes the place of {', '.join(twice)}. Remove one.")
    return series


def describe_series(spec: AlarmSpec, query: QueryName | None) -> Data:
    """In the form that it was given in, or tools would see a change to make."""
    metric = describe_metric(spec.namespace, spec.metric_name, spec.dimensions)
    sampling = {"Period": spec.period, "Unit": spec.unit}
    if not query:
        statistics = {"Statistic": spec.statistic, "ExtendedStatistic": spec.extended_statistic}
        return metric | sampling | statistics
    stat = {"Metric": metric, "Stat": spec.statistic or spec.extended_statistic, **sampling}
    return {"Dimensions": [], **describe_query(query, stat)}


def describe_metric(namespace: str, name: str, dimensions: Labels) -> Data:
    return {"MetricName": name, "Namespace": namespace, "Dimensions": as_dimensions(dimensions)}


def describe_query(query: QueryName, stat: Data) -> Data:
    named = {"Id": query.id, "Label": query.label, "ReturnData": query.return_data}
    return {"Metrics": [named | {"MetricStat": stat}]}
