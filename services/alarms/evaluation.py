"""The two rules by which datapoints decide an alarm's state.

CloudWatch's is M breaches in N periods, with four ways to treat a period that has no data. Aodh's
moves only when all N agree.
"""

import operator

from tidelog.shared.model.alarms.alarm import AlarmSpec, AlarmState, Datapoint, Evaluation
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.series import NearMiss

_COMPARISONS = {
    "GreaterThanThreshold": operator.gt,
    "GreaterThanOrEqualToThreshold": operator.ge,
    "LessThanThreshold": operator.lt,
    "LessThanOrEqualToThreshold": operator.le,
    "EqualToThreshold": operator.eq,
    "NotEqualToThreshold": operator.ne,
}


def evaluate(
    spec: AlarmSpec,
    datapoints: tuple[Datapoint, ...],
    time: Instant,
    near_miss: NearMiss | None = None,
) -> Evaluation:
    """Take the newest N real points, reaching into the spare periods if there are gaps."""
    needed = spec.samples_needed
    points = tuple(p for p in datapoints if p.samples >= needed)[-spec.evaluation_periods :]
    breaches = _COMPARISONS[spec.comparison_operator]
    return Evaluation(
        time=time,
        metric=spec.metric_name,
        statistic=spec.any_statistic,
        period=spec.period,
        comparison=spec.comparison_operator,
        threshold=spec.threshold,
        periods=spec.evaluation_periods,
        needed=spec.breaches_needed,
        datapoints=points,
        breaching=sum(breaches(point.value, spec.threshold) for point in points),
        missing_treated_as=spec.treat_missing_data,
        near_miss=near_miss,
        too_few_samples=bool(datapoints) and datapoints[-1].samples < needed,
        rule=spec.evaluation_rule,
    )


def judge(evaluation: Evaluation, state: AlarmState = "OK") -> AlarmState | None:
    """The state that follows, or None to keep the one that it has."""
    if evaluation.too_few_samples:
        return None
    return _as_aodh(evaluation, state) if evaluation.rule == "Aodh" else _as_cloudwatch(evaluation)


def _as_aodh(evaluation: Evaluation, state: AlarmState) -> AlarmState | None:
    points = evaluation.datapoints
    if len(points) < evaluation.periods:
        return "INSUFFICIENT_DATA"
    if 0 < evaluation.breaching < len(points) and state != "INSUFFICIENT_DATA":
        return None
    breaches = _COMPARISONS[evaluation.comparison]
    return "ALARM" if breaches(points[-1].value, evaluation.threshold) else "OK"


def _as_cloudwatch(evaluation: Evaluation) -> AlarmState | None:
    points, treatment = evaluation.datapoints, evaluation.missing_treated_as
    missing = evaluation.periods - len(points)
    if evaluation.breaching + (missing if treatment == "breaching" else 0) >= evaluation.needed:
        return "ALARM"
    if treatment in {"breaching", "notBreaching"} or evaluation.breaching < len(points):
        return "OK"
    if treatment == "ignore":
        return None
    if not points:
        return "INSUFFICIENT_DATA"
    # There are only breaches, but too few. Wait until the first is old enough to have had company.
    age_in_periods = (evaluation.time - points[0].start) / evaluation.period
    return "ALARM" if age_in_periods >= evaluation.needed else None
