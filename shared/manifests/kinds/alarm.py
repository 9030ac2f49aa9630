"""Alarm, and what it shares with a ScalingPolicy, in AWS's field names."""

from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.kinds import alarm_actions  # noqa: F401 (for its rules)
from tidelog.shared.manifests.metadata import SpecBody, tidelog_name
from tidelog.shared.manifests.struct_reader import dropped, reader_of, refused, rules
from tidelog.shared.manifests.values import (
    choice,
    duration,
    integer,
    list_of,
    map_of,
    text,
    unique,
)
from tidelog.shared.model.alarms.alarm import SIGNS, AlarmSpec, percentile_of
from tidelog.shared.model.base import Target, Value

_MAX_PERIODS = 1440
_HOUR, _DAY, _WEEK = 3600, 86_400, 604_800
_ANOMALY_OPERATORS = (
    "LessThanLowerOrGreaterThanUpperThreshold",
    "LessThanLowerThreshold",
    "GreaterThanUpperThreshold",
)


class Alarm(SpecBody):
    spec: AlarmSpec


class _Dimension(Value):
    name: str
    value: str


def _check_metric_text(word: str) -> str:
    if not (0 < len(word) <= 255 and word.isprintable()):
        raise ValueError(f"{quote(word)} is not allowed. Write 1 to 255 printable characters")
    return word


def metric_text(at: Place) -> str:
    return _check_metric_text(text(at))


def _dimension_value(name: str, at: Place) -> str:
    _check_metric_text(name)
    return metric_text(at)


def dimensions(at: Place) -> dict[str, str]:
    if isinstance(at.node.value, list):
        listed = list_of(reader_of(_Dimension))(at)
        unique(at, [dimension.name for dimension in listed], "name")
        return {dimension.name: dimension.value for dimension in listed}
    return map_of(_dimension_value)(at)


def period(at: Place) -> int:
    seconds = duration(at)
    if not seconds or seconds % (1 if seconds < 60 else 60):
        raise ValueError(
            f"{quote(at.text)} is not allowed. Write 1 to 59 seconds, or whole minutes"
        )
    return int(seconds)


def _percentile(at: Place) -> str:
    if percentile_of(text(at).lower()) is None:
        raise ValueError(f"{quote(at.text)} is not a percentile. Write p0 to p100, such as p99.9")
    return at.text.lower()


def _check_alarm(spec: AlarmSpec, at: Place) -> None:
    if spec.statistic and spec.extended_statistic:
        at["extendedStatistic"].error("takes the place of statistic. Remove one")
    elif not spec.statistic and not spec.extended_statistic:
        at["statistic"].error("is required. Add it, or a percentile as extendedStatistic")
    if spec.evaluation_rule == "Aodh":
        if spec.breaches_needed < spec.evaluation_periods:
            at["datapointsToAlarm"].error("is not allowed with evaluationRule Aodh. Remove it")
        if spec.treat_missing_data != "missing":
            at["treatMissingData"].error("is not allowed with evaluationRule Aodh. Remove it")
    longest, name = (_WEEK, "a week") if spec.period >= _HOUR else (_DAY, "a day")
    if spec.period * spec.evaluation_periods > longest:
        at["evaluationPeriods"].error(
            f"{spec.evaluation_periods} x {spec.period}s is longer than {name}, "
            "the most for this period. Lower either"
        )
    if spec.breaches_needed > spec.evaluation_periods:
        at["datapointsToAlarm"].error(
            f"{spec.datapoints_to_alarm} is above evaluationPeriods ({spec.evaluation_periods}), "
            "so the alarm could never fire. Lower it"
        )


rules(_Dimension, {"name": metric_text, "value": metric_text})
rules(
    AlarmSpec,
    {
        "metricName": metric_text,
        "namespace": metric_text,
        "unit": metric_text,
        "dimensions": dimensions,
        "period": period,
        "extendedStatistic": _percentile,
        "evaluationPeriods": integer(1, _MAX_PERIODS),
        "datapointsToAlarm": integer(1, _MAX_PERIODS),
        "comparisonOperator": choice(*SIGNS, unsupported=_ANOMALY_OPERATORS),
    },
    others=refused(
        "metrics thresholdMetricId alarmRule evaluationCriteria",
        "Watch one series, with metricName, statistic and threshold",
    )
    | refused("evaluationWindow evaluationInterval", "The window always slides, so remove it")
    | refused("warmUpConfiguration", "Remove it if a new alarm may act at once"),
    finish=_check_alarm,
)


rules(
    Target,
    {
        "kind": choice("AutoScalingGroup", "ReplicaSet", "Deployment", "Rollout", "StatefulSet"),
        "name": tidelog_name,
    },
    others=dropped("apiVersion"),
)
