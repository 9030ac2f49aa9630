"""A ScalingPolicy: simple or step, which an alarm triggers, target tracking, or forecast."""

from typing import Literal

from tidelog.shared.model.alarms.alarm import AlarmState, Evidence, Statistic
from tidelog.shared.model.base import EventId, Instant, Ref, Seconds, Target, Value
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.common.series import stored_dimensions
from tidelog.shared.model.scaling.autoscaler import (
    DEFAULT_BEHAVIOR,
    SCALE_IN_WINDOW,
    Scaler,
    ScalerSpec,
)
from tidelog.shared.model.scaling.forecast import SCALE_IN_SECONDS, ForecastConfiguration
from tidelog.shared.model.scaling.metric_targets import (
    SYNC_PERIOD_SECONDS,
    Behavior,
    MetricTarget,
    ScalingRules,
)
from tidelog.shared.model.scaling.steps_and_reasons import AdjustmentType

PolicyType = Literal["SimpleScaling", "StepScaling", "TargetTrackingScaling", "ForecastScaling"]

_PERIODS_TO_SCALE_IN = 15
_FORECAST_BEHAVIOR = Behavior(DEFAULT_BEHAVIOR.scale_up, ScalingRules(SCALE_IN_SECONDS))


class StepAdjustment(Value, kw_only=True):
    """The bounds are offsets from the alarm's threshold. None is open."""

    metric_interval_lower_bound: float | None = None
    metric_interval_upper_bound: float | None = None
    scaling_adjustment: int

    @property
    def lower(self) -> float:
        bound = self.metric_interval_lower_bound
        return float("-inf") if bound is None else bound

    @property
    def upper(self) -> float:
        bound = self.metric_interval_upper_bound
        return float("inf") if bound is None else bound

    def covers(self, offset: float) -> bool:
        """A bound belongs to the step that is further from the threshold."""
        further = self.upper if offset > 0 else self.lower
        return self.lower <= offset <= self.upper and (offset == 0 or offset != further)


class PredefinedMetric(Value):
    predefined_metric_type: Literal["ASGAverageCPUUtilization", "ALBRequestCountPerTarget"]


class CustomizedMetric(Value):
    metric_name: str
    namespace: str = "default"
    dimensions: dict[str, str] = {}
    statistic: Statistic = "Average"
    unit: str | None = None
    period: int = 60


class Tracking(Value):
    target_value: float
    predefined_metric_specification: PredefinedMetric | None = None
    customized_metric_specification: CustomizedMetric | None = None
    disable_scale_in: bool = False
    scale_in_cooldown: Seconds | None = None

    @property
    def metric(self) -> MetricTarget:
        if own := self.customized_metric_specification:
            summed = own.statistic in {"Sum", "SampleCount"}
            return MetricTarget(
                "External",
                own.metric_name,
                "Value",
                self.target_value,
                selector=Selector(
                    stored_dimensions(own.namespace, own.metric_name, own.dimensions)
                ),
                namespace=own.namespace,
                unit=own.unit,
                statistic=own.statistic,
                period=own.period if summed else min(own.period, SYNC_PERIOD_SECONDS),
            )
        if self.predefined_metric_specification == PredefinedMetric("ALBRequestCountPerTarget"):
            # AWS counts them by the minute.
            return MetricTarget(
                "Pods", "requests_per_second", "AverageValue", self.target_value / 60
            )
        return MetricTarget("Resource", "cpu", "Utilization", self.target_value, of_limit=True)

    @property
    def scale_in_window(self) -> Seconds:
        if self.scale_in_cooldown is not None:
            return self.scale_in_cooldown
        own = self.customized_metric_specification
        return min(SCALE_IN_WINDOW, _PERIODS_TO_SCALE_IN * own.period) if own else SCALE_IN_WINDOW


class PolicySpec(ScalerSpec):
    adjustment_type: AdjustmentType | None = None
    scaling_adjustment: int | None = None
    step_adjustments: tuple[StepAdjustment, ...] = ()
    target_tracking_configuration: Tracking | None = None
    min_adjustment_magnitude: int | None = None
    zero_shrinks: bool = False
    """As in Heat, a change of 0% removes `min_adjustment_magnitude` pods."""
    metric_aggregation_type: Literal["Average", "Minimum", "Maximum"] | None = None
    """With none, Average."""
    cooldown: Seconds | None = None
    """With none, the target's default."""
    estimated_instance_warmup: Seconds | None = None
    """With none, the target's default."""
    min_replicas: int | None = None
    max_replicas: int | None = None
    enabled: bool = True
    forecast_configuration: ForecastConfiguration | None = None

    @property
    def name_scope(self) -> Target:
        return self.target

    @property
    def forecast(self) -> ForecastConfiguration | None:
        return self.forecast_configuration

    @property
    def policy_type(self) -> PolicyType:
        if self.forecast:
            return "ForecastScaling"
        if self.target_tracking_configuration:
            return "TargetTrackingScaling"
        return "StepScaling" if self.step_adjustments else "SimpleScaling"

    @property
    def metric_targets(self) -> tuple[MetricTarget, ...]:
        if self.forecast:
            return (self.forecast.metric_target,)
        tracking = self.target_tracking_configuration
        return (tracking.metric,) if tracking else ()

    @property
    def scaling_behavior(self) -> Behavior:
        if self.forecast:
            return _FORECAST_BEHAVIOR
        tracking = self.target_tracking_configuration
        assert tracking
        scale_in = ScalingRules(tracking.scale_in_window)
        return Behavior(
            ScalingRules(), ScalingRules(0, "Disabled") if tracking.disable_scale_in else scale_in
        )


class Trigger(Value):
    """The alarm, state and evaluation that triggered a policy."""

    alarm: Ref
    state: AlarmState
    evaluation: Evidence
    repeat: bool = False


class Firing(Value):
    """A fired action that has no outcome event yet."""

    event: EventId
    trigger: Trigger
    time: Instant


class Policy(Scaler, kw_only=True):
    spec: PolicySpec
    pending: tuple[Firing, ...] = ()
    acted_on: Instant = 0
    """The time of the latest evaluation that it scaled on, so that none is used twice."""
