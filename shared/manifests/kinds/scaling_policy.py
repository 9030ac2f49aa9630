"""ScalingPolicy, in AWS's field names."""

from itertools import pairwise
from typing import get_args

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.kinds import forecast_configuration
from tidelog.shared.manifests.kinds.alarm import dimensions, metric_text, period
from tidelog.shared.manifests.kinds.auto_scaling_group import NAMED_BY_METADATA
from tidelog.shared.manifests.metadata import SpecBody
from tidelog.shared.manifests.struct_reader import dropped, ignored, refused, rules
from tidelog.shared.manifests.values import INT32, choice, duration, integer, number
from tidelog.shared.model.common.formatting import in_full
from tidelog.shared.model.scaling.forecast import ForecastConfiguration
from tidelog.shared.model.scaling.policy import (
    CustomizedMetric,
    PolicySpec,
    PolicyType,
    PredefinedMetric,
    StepAdjustment,
    Tracking,
)


class ScalingPolicy(SpecBody):
    spec: PolicySpec


_REQUIRED: dict[str, tuple[str, ...]] = {
    "SimpleScaling": ("adjustmentType", "scalingAdjustment"),
    "StepScaling": ("adjustmentType", "stepAdjustments"),
    "TargetTrackingScaling": ("targetTrackingConfiguration",),
    "ForecastScaling": ("forecastConfiguration",),
}
_UNUSED = {
    "SimpleScaling": ("estimatedInstanceWarmup", "metricAggregationType"),
    "StepScaling": ("cooldown",),
    "TargetTrackingScaling": ("cooldown", "metricAggregationType", "minAdjustmentMagnitude"),
    "ForecastScaling": (
        "cooldown",
        "estimatedInstanceWarmup",
        "metricAggregationType",
        "minAdjustmentMagnitude",
    ),
}


def _check_policy(spec: PolicySpec, at: Place) -> None:
    kind = at["policyType"].text or spec.policy_type
    for field in dict.fromkeys(field for fields in _REQUIRED.values() for field in fields):
        given = bool(at[field].node.value)
        if field in _REQUIRED[kind] and not given:
            at[field].error(f"is required in a {kind} policy. Add it")
        elif given and field not in _REQUIRED[kind]:
            at[field].error(f"is not allowed in a {kind} policy. Remove it, or change policyType")
    for field in _UNUSED[kind]:
        if at[field].given:
            at[field].warn(
                f"is ignored: a {kind} policy does not use it. Remove it to silence this"
            )
    _check_amounts(spec, at)
    _check_steps(spec.step_adjustments, at["stepAdjustments"])
    minimum, maximum = spec.min_replicas, spec.max_replicas
    if minimum is not None and maximum is not None and minimum > maximum:
        at["minReplicas"].error(f"{minimum} is above maxReplicas ({maximum}). Lower it")
    if spec.metric_targets and maximum is None and spec.target.kind != "AutoScalingGroup":
        at["maxReplicas"].error(f"is required, as a {spec.target.kind} has no bounds. Add it")


def _check_amounts(spec: PolicySpec, at: Place) -> None:
    amounts = [(at, spec.scaling_adjustment or 0)]
    for index, step in enumerate(spec.step_adjustments):
        amounts.append((at["stepAdjustments"][index], step.scaling_adjustment))
    for place, amount in amounts:
        if spec.adjustment_type == "ExactCapacity" and amount < 0:
            place["scalingAdjustment"].error("is the new size, with ExactCapacity. Write 0 or more")
    by_number = spec.adjustment_type not in {None, "PercentChangeInCapacity"}
    if spec.min_adjustment_magnitude and by_number:
        at["minAdjustmentMagnitude"].error("goes only with PercentChangeInCapacity. Remove it")


def _check_step(step: StepAdjustment, _: Place) -> None:
    if step.metric_interval_lower_bound is None and step.metric_interval_upper_bound is None:
        raise ValueError("has no bound. Give metricIntervalLowerBound or metricIntervalUpperBound")
    if step.lower >= step.upper:
        raise ValueError(
            f"goes from {in_full(step.lower)} to {in_full(step.upper)}. Raise its upper bound"
        )


def _check_steps(steps: tuple[StepAdjustment, ...], at: Place) -> None:
    if len(steps) > 20:
        at.error(f"has {len(steps)} steps. Write at most 20")
    ordered = sorted(enumerate(steps), key=lambda pair: pair[1].lower)
    for (_, below), (index, above) in pairwise(ordered):
        if below.upper != above.lower:
            fault = "overlaps" if below.upper > above.lower else "leaves a gap after"
            at[index].error(f"{fault} the step below it. Start it where that one ends")
    if ordered:
        (first, bottom), (last, top) = ordered[0], ordered[-1]
        if (bottom.metric_interval_lower_bound or 0) < 0:
            at[first]["metricIntervalLowerBound"].error(
                "leaves lower values without a step. Remove it"
            )
        if (top.metric_interval_upper_bound or 0) > 0:
            at[last]["metricIntervalUpperBound"].error(
                "leaves higher values without a step. Remove it"
            )


def _check_tracking(tracking: Tracking, _: Place) -> None:
    if bool(tracking.predefined_metric_specification) == bool(
        tracking.customized_metric_specification
    ):
        raise ValueError(
            "needs one metric. Give predefinedMetricSpecification or customizedMetricSpecification"
        )


def _target_value(at: Place) -> float:
    if not 0 < number(at) < 1e100:
        raise ValueError("must be above 0, as the metric is divided by it")
    return number(at)


rules(StepAdjustment, {"scalingAdjustment": integer(-INT32)}, finish=_check_step)
rules(
    PredefinedMetric,
    {
        "predefinedMetricType": choice(
            "ASGAverageCPUUtilization",
            "ALBRequestCountPerTarget",
            unsupported=("ASGAverageNetworkIn", "ASGAverageNetworkOut"),
        )
    },
    others=ignored("resourceLabel", "every request that the router sends to a pod counts"),
)
rules(
    CustomizedMetric,
    {
        "metricName": metric_text,
        "namespace": metric_text,
        "unit": metric_text,
        "dimensions": dimensions,
        "period": period,
    },
    others=refused("metrics", "Track one series, with metricName and statistic"),
)
rules(ForecastConfiguration, forecast_configuration.FIELDS, finish=forecast_configuration.check)
rules(Tracking, {"targetValue": _target_value, "scaleInCooldown": duration}, finish=_check_tracking)


def _policy_type(at: Place) -> None:
    choice(*get_args(PolicyType), unsupported=("PredictiveScaling",))(at)


rules(
    PolicySpec,
    {
        "scalingAdjustment": integer(-INT32),
        "minAdjustmentMagnitude": integer(1),
        "cooldown": duration,
        "estimatedInstanceWarmup": duration,
    },
    others={"policyType": _policy_type}
    | refused("predictiveScalingConfiguration", "Write a forecastConfiguration")
    | refused("autoScalingGroupName", "Write target: {kind: AutoScalingGroup, name: NAME}")
    | refused("minAdjustmentStep", "It is now called minAdjustmentMagnitude")
    | ignored("policyName", NAMED_BY_METADATA)
    | dropped("policyARN alarms"),
    finish=_check_policy,
)
