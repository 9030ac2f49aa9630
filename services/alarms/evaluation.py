"""How datapoints decide an alarm's state.

CloudWatch's rule is M breaching datapoints out of N, with four ways to treat missing data.
OpenStack Aodh's rule changes the state only when all N datapoints agree.
"""

import operator

from tidelog.shared.model.alarms.alarm import AlarmSpec, AlarmState, Datapoint, Evaluation
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.gaps import Gap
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
    *,
    lost: tuple[Instant, ...] = (),
    gap: Gap | None = None,
) -> Evaluation:
    """Use the newest N datapoints that have enough samples.

    Older periods fill in for any that are missing, but not for those that lost samples.
    """
    needed = spec.samples_needed
    usable = [p for p in datapoints if p.samples >= needed]
    newest = set(sorted([*(p.start for p in usable), *lost])[-spec.evaluation_periods :])
    points = tuple(p for p in usable if p.start in newest)[-spec.evaluation_periods :]
    unjudged = len(newest.intersection(lost))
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
        lost=unjudged,
        gap=gap if unjudged else None,
    )


def next_state(evaluation: Evaluation, state: AlarmState = "OK") -> AlarmState | None:
    """The alarm's next state, or None to keep the current one."""
    if evaluation.too_few_samples:
        return None
    if evaluation.lost:
        return _certain_state(evaluation)
    if evaluation.rule == "Aodh":
        return _aodh_state(evaluation, state)
    return _cloudwatch_state(evaluation)


def _certain_state(evaluation: Evaluation) -> AlarmState | None:
    """The state that holds whatever the periods that lost samples would have shown, if any."""
    if evaluation.rule == "Aodh":
        return None
    if evaluation.breaching >= evaluation.needed:
        return "ALARM"
    within = len(evaluation.datapoints) - evaluation.breaching
    return "OK" if evaluation.periods - within < evaluation.needed else None


def _aodh_state(evaluation: Evaluation, state: AlarmState) -> AlarmState | None:
    points = evaluation.datapoints
    if len(points) < evaluation.periods:
        return "INSUFFICIENT_DATA"
    if 0 < evaluation.breaching < len(points) and state != "INSUFFICIENT_DATA":
        return None
    breaches = _COMPARISONS[evaluation.comparison]
    return "ALARM" if breaches(points[-1].value, evaluation.threshold) else "OK"


def _cloudwatch_state(evaluation: Evaluation) -> AlarmState | None:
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
    # All datapoints breach, but there are fewer than M. As in CloudWatch, wait until the oldest
    # is M periods old, to avoid a premature alarm.
    age_in_periods = (evaluation.time - points[0].start) / evaluation.period
    return "ALARM" if age_in_periods >= evaluation.needed else None
