"""Scaling policies and scheduled actions."""

from tidelog.shared.dialects.aws.groups import with_local_name
from tidelog.shared.dialects.aws.series import dimensions, one_series, warn_if_not_built_in
from tidelog.shared.dialects.templates.evaluation import Data
from tidelog.shared.dialects.templates.resource import Properties, Resource
from tidelog.shared.dialects.templates.stack import Fields
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.model.common import arns

_TRACKING = "TargetTrackingConfiguration"


class GroupResource(Resource):
    @property
    def group(self) -> str:
        """The group's name, for use in intrinsic functions. It may raise Unknown."""
        properties = self.template.follow(self.at[self.template.key("Properties")])
        return arns.local_name(self.template.text(properties["AutoScalingGroupName"]))

    def group_skip_reason(self) -> str:
        evaluated = self.template.evaluate(self.properties["AutoScalingGroupName"])
        names = evaluated.names("placeholder")
        return f"its group comes from {names[0]}, which Tidelog does not have" if names else ""

    def target(self) -> Fields:
        name = with_local_name(self.properties.resolve("AutoScalingGroupName"))
        return {"kind": "AutoScalingGroup", "name": name}


class ScalingPolicy(GroupResource):
    name_property = "PolicyName"

    def own_ref(self) -> Data:
        return arns.of_policy(self.group, self.name)

    def own_attribute(self, name: str) -> Data:
        if name == "Arn":
            return self.own_ref()
        return self.name if name == "PolicyName" else None

    def skip_reason(self) -> str:
        given, resolve_optional = self.properties, self.template.resolve_optional
        if resolve_optional(given["PolicyType"]).text == "PredictiveScaling":
            return "AWS's forecast is not read. Write a ScalingPolicy of the type ForecastScaling"
        tracking = given.within(_TRACKING)
        metric = resolve_optional(
            tracking.within("PredefinedMetricSpecification")["PredefinedMetricType"]
        )
        if metric.text in {"ASGAverageNetworkIn", "ASGAverageNetworkOut"}:
            return "Tidelog does not measure a pod's network traffic"
        custom = tracking.within("CustomizedMetricSpecification")
        if custom["Metrics"].given and not one_series(custom):
            return "Tidelog has no metric math. Publish the result as a metric, and track that"
        return self.group_skip_reason()

    def translate(self) -> None:
        self.add("ScalingPolicy", self.spec())
        self.properties.report_unused()

    def spec(self) -> Fields:
        given = self.properties
        spec = given.fields(
            "PolicyType AdjustmentType ScalingAdjustment Cooldown EstimatedInstanceWarmup "
            "MetricAggregationType MinAdjustmentMagnitude"
        )
        if (older := given.resolve("MinAdjustmentStep")).given:
            spec["minAdjustmentMagnitude"] = older
        if steps := given.each("StepAdjustments"):
            spec["stepAdjustments"] = [_step(step) for step in steps]
        if (tracking := given.within(_TRACKING)).at.given:
            spec["targetTrackingConfiguration"] = _tracking(tracking)
            # AWS accepts these fields in a target tracking policy, and ignores them.
            _drop(spec, "TargetTrackingScaling", "adjustmentType", "scalingAdjustment")
        elif steps:
            _drop(spec, "StepScaling", "scalingAdjustment")
        if spec["adjustmentType"].text in {"ChangeInCapacity", "ExactCapacity"}:
            _drop(spec, spec["adjustmentType"].text, "minAdjustmentMagnitude")
        return {"target": self.target(), **spec}


def _drop(spec: Fields, kind: str, *fields: str) -> None:
    for field in fields:
        at: Place = spec[field]
        if at.given:
            at.warn(f"is ignored: a {kind} policy does not use it")
            spec[field] = at.with_value(None)


def _step(step: Properties) -> Fields:
    fields = step.fields("MetricIntervalLowerBound MetricIntervalUpperBound ScalingAdjustment")
    step.report_unused()
    return fields


def _tracking(given: Properties) -> Fields:
    fields = given.fields("TargetValue DisableScaleIn")
    if (predefined := given.within("PredefinedMetricSpecification")).at.given:
        fields["predefinedMetricSpecification"] = predefined.fields("PredefinedMetricType")
        predefined.report_unused(
            {"ResourceLabel": "every request that the router sends to a pod counts"}
        )
    if (custom := given.within("CustomizedMetricSpecification")).at.given:
        series = one_series(custom, needed=True) or custom.fields(
            "MetricName Namespace Statistic Unit Period"
        ) | {"dimensions": dimensions(custom)}
        warn_if_not_built_in(series)
        fields["customizedMetricSpecification"] = series
        custom.report_unused()
    given.report_unused()
    return fields


class ScheduledAction(GroupResource):
    name_property = "ScheduledActionName"

    def own_attribute(self, name: str) -> Data:
        return self.name if name == "ScheduledActionName" else None

    def skip_reason(self) -> str:
        return self.group_skip_reason()

    def translate(self) -> None:
        spec = self.properties.fields(
            "DesiredCapacity MinSize MaxSize StartTime EndTime Recurrence TimeZone"
        )
        self.add("ScheduledAction", {"target": self.target(), **spec})
        self.properties.report_unused()
