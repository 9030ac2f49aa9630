"""HorizontalPodAutoscaler. autoscaling/v1 is read too, and v2 is written."""

from typing import Literal, Self

from msgspec import field
from msgspec.structs import asdict, replace

from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.kinds.alarm import metric_text
from tidelog.shared.manifests.metadata import Body, dns_label
from tidelog.shared.manifests.struct_reader import read_struct, rules
from tidelog.shared.manifests.values import (
    AlreadyReported,
    choice,
    entries,
    integer,
    list_of,
    map_of,
    number,
    text,
)
from tidelog.shared.model.base import Target, Value
from tidelog.shared.model.common.quantity import as_quantity, parse_quantity
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.kinds import KINDS
from tidelog.shared.model.scaling.autoscaler import (
    DEFAULT_BEHAVIOR,
    Activation,
    AutoscalerSpec,
    Bounds,
)
from tidelog.shared.model.scaling.metric_targets import (
    Basis,
    Behavior,
    MetricTarget,
    Rate,
    ScalingRules,
    Source,
)
from tidelog.shared.model.workloads.group import LONGEST_RATE_PERIOD

_DEFAULT_CPU_PERCENT = 80
_TARGET_TYPES: dict[Source, tuple[Basis, ...]] = {
    "Resource": ("Utilization", "AverageValue"),
    "ContainerResource": ("Utilization", "AverageValue"),
    "Pods": ("AverageValue",),
    "External": ("Value", "AverageValue"),
}
_V2_FIELDS = ("metrics", "behavior")
_TARGET_FIELDS: dict[Basis, str] = {
    "Utilization": "averageUtilization",
    "AverageValue": "averageValue",
    "Value": "value",
}


class _Reference(Value, kw_only=True):
    api_version: str = ""
    kind: str
    name: str


class _MetricTarget(Value):
    type: Basis
    average_utilization: int | None = None
    average_value: str | None = None
    value: str | None = None

    @property
    def amount(self) -> float:
        if self.type == "Utilization":
            return self.average_utilization or 0
        given = self.value if self.type == "Value" else self.average_value
        return float(parse_quantity(given or "0"))


class _Resource(Value):
    name: Literal["cpu", "memory"]
    target: _MetricTarget


class _ContainerResource(_Resource):
    container: str


class _Identifier(Value):
    name: str
    selector: Selector | None = None


class _Custom(Value):
    metric: _Identifier
    target: _MetricTarget


class _Object(_Custom):
    described_object: _Reference


class _ObjectMetric(Value):
    type: Literal["Object"]
    object: _Object


class _Metric(Value):
    type: Source
    resource: _Resource | None = None
    container_resource: _ContainerResource | None = None
    pods: _Custom | None = None
    external: _Custom | None = None

    def to_model(self) -> MetricTarget:
        source = self.resource or self.container_resource or self.pods or self.external
        assert source
        basis, target = source.target.type, source.target.amount
        if isinstance(source, _Custom):
            selector = source.metric.selector or Selector()
            return MetricTarget(self.type, source.metric.name, basis, target, selector=selector)
        container = source.container if isinstance(source, _ContainerResource) else ""
        return MetricTarget(self.type, source.name, basis, target, container)

    @classmethod
    def from_model(cls, metric: MetricTarget) -> Self:
        quantity = as_quantity(metric.target)
        metric_target = {
            "Utilization": _MetricTarget(metric.basis, average_utilization=int(metric.target)),
            "AverageValue": _MetricTarget(metric.basis, average_value=quantity),
            "Value": _MetricTarget(metric.basis, value=quantity),
        }[metric.basis]
        if metric.is_resource:
            name: Literal["cpu", "memory"] = "cpu" if metric.is_cpu else "memory"
            if metric.container:
                return cls(
                    metric.source,
                    None,
                    _ContainerResource(name, metric_target, metric.container),
                )
            return cls(metric.source, _Resource(name, metric_target))
        selector = None if metric.selector == Selector() else metric.selector
        custom = _Custom(_Identifier(metric.name, selector), metric_target)
        return (
            cls(metric.source, pods=custom)
            if metric.is_per_pod
            else cls(metric.source, external=custom)
        )


class _ScalingRules(Value):
    stabilization_window_seconds: int | None = None
    select_policy: Literal["Max", "Min", "Disabled"] | None = None
    policies: tuple[Rate, ...] | None = None
    tolerance: float | None = None

    def with_defaults(self, defaults: ScalingRules) -> ScalingRules:
        given = {name: value for name, value in asdict(self).items() if value not in {None, ()}}
        return replace(defaults, **given)

    @classmethod
    def from_model(cls, model: ScalingRules) -> Self:
        window = int(model.stabilization_window_seconds)
        return cls(window, model.select_policy, model.policies, model.tolerance)


class _Behavior(Value):
    scale_up: _ScalingRules = _ScalingRules()
    scale_down: _ScalingRules = _ScalingRules()


class _Fields(Value, kw_only=True):
    scale_target_ref: _Reference
    min_replicas: int = 1
    max_replicas: int
    metrics: tuple[_Metric, ...] = ()
    behavior: _Behavior | None = None
    activation: Activation | None = None
    cpu_percent: int | None = field(default=None, name="targetCPUUtilizationPercentage")


class HorizontalPodAutoscaler(Body):
    spec: _Fields

    def to_spec(self) -> AutoscalerSpec:
        spec, behavior = self.spec, None
        if spec.behavior:
            behavior = Behavior(
                spec.behavior.scale_up.with_defaults(DEFAULT_BEHAVIOR.scale_up),
                spec.behavior.scale_down.with_defaults(DEFAULT_BEHAVIOR.scale_down),
            )
        cpu = MetricTarget(
            "Resource", "cpu", "Utilization", spec.cpu_percent or _DEFAULT_CPU_PERCENT
        )
        return AutoscalerSpec(
            Target(spec.scale_target_ref.kind, spec.scale_target_ref.name),
            Bounds(spec.min_replicas, spec.max_replicas),
            tuple(metric.to_model() for metric in spec.metrics) or (cpu,),
            behavior,
            spec.activation,
        )

    @classmethod
    def from_spec(cls, spec: AutoscalerSpec) -> Self:
        kind, rules_by_direction = spec.target.kind, spec.behavior
        behavior = None
        if rules_by_direction:
            behavior = _Behavior(
                _ScalingRules.from_model(rules_by_direction.scale_up),
                _ScalingRules.from_model(rules_by_direction.scale_down),
            )
        version = KINDS[kind].api_version
        return cls(
            _Fields(
                scale_target_ref=_Reference(api_version=version, kind=kind, name=spec.target.name),
                min_replicas=spec.bounds.minimum,
                max_replicas=spec.bounds.maximum,
                metrics=tuple(map(_Metric.from_model, spec.metrics)),
                behavior=behavior,
                activation=spec.activation,
            )
        )


def _reference(at: Place) -> _Reference:
    target = read_struct(Target, at)
    return _Reference(kind=target.kind, name=target.name)


def _positive(at: Place) -> str:
    if parse_quantity(text(at)) <= 0:
        raise ValueError(f"{quote(at.text)} is not allowed. The target must be above 0")
    return at.text


def _tolerance(at: Place) -> float:
    if parse_quantity(text(at)) < 0:
        raise ValueError(f"{quote(at.text)} is not allowed. Write a fraction, such as 0.05")
    return float(parse_quantity(at.text))


def _selector(at: Place) -> Selector | None:
    return read_struct(Selector, at) if entries(at) else None


def _finish_target(metric_target: _MetricTarget, at: Place) -> _MetricTarget:
    """Kubernetes goes by the amount that is given, whatever the type says."""
    if metric_target.amount:
        return metric_target
    given = [basis for basis, name in _TARGET_FIELDS.items() if at[name].given]
    if len(given) != 1:
        at[_TARGET_FIELDS[metric_target.type]].error(
            f"is required with {metric_target.type}. Add it"
        )
        raise AlreadyReported
    [basis] = given
    at["type"].warn(f"is read as {basis}, to suit {_TARGET_FIELDS[basis]}. Write that")
    return replace(metric_target, type=basis)


def _metric(at: Place) -> _Metric:
    """An Object metric is computed as an External one is, and differs only in who serves it."""
    if at["type"].text != "Object":
        return read_struct(_Metric, at)
    source = read_struct(_ObjectMetric, at).object
    if source.target.type not in _TARGET_TYPES["External"]:
        at["object"]["target"]["type"].error("does not suit Object. Write Value or AverageValue")
    at["object"]["describedObject"].warn(
        f"is ignored: {quote(source.metric.name)} is read as an External metric. "
        "Publish it, or poll it with a MetricSource"
    )
    return _Metric("External", external=_Custom(source.metric, source.target))


def _check_metric(metric: _Metric, at: Place) -> None:
    for source, target_types in _TARGET_TYPES.items():
        place = at[source[0].lower() + source[1:]]
        if source != metric.type:
            if place.given:
                place.error(f"does not go with the type {metric.type}. Remove it")
        elif not place.given:
            place.error(f"is required with the type {source}. Add it")
            raise AlreadyReported
        elif metric.to_model().basis not in target_types:
            place["target"]["type"].error(
                f"does not suit {source}. Write {' or '.join(target_types)}"
            )


def _refuse_fields_of(version: str, names: tuple[str, ...], spec: Place) -> None:
    for name in names:
        if spec[name].given:
            spec[name].error(f"belongs to {version}. Change apiVersion, or remove it")


def _refuse_v2_annotations(annotations: Place) -> None:
    """Kubernetes puts v2's fields in annotations when it serves an autoscaler as v1."""
    for name in _V2_FIELDS:
        if (place := annotations[f"autoscaling.alpha.kubernetes.io/{name}"]).text:
            place.error(
                f"holds the {name} that autoscaling/v1 has no field for, and is not read. Write "
                "the autoscaler in autoscaling/v2, as `kubectl get hpa.v2.autoscaling` prints it"
            )


def _check_autoscaler(body: HorizontalPodAutoscaler, at: Place) -> None:
    spec = body.spec
    if at["apiVersion"].text == "autoscaling/v1":
        _refuse_fields_of("autoscaling/v2", _V2_FIELDS, at["spec"])
        _refuse_v2_annotations(at["metadata"]["annotations"])
    else:
        _refuse_fields_of("autoscaling/v1", ("targetCPUUtilizationPercentage",), at["spec"])
    if spec.min_replicas > spec.max_replicas:
        at["spec"]["minReplicas"].error(
            f"{spec.min_replicas} is above maxReplicas ({spec.max_replicas}). Lower it"
        )
    if spec.activation:
        _check_activation(spec, spec.activation, at["spec"]["activation"])


def _check_activation(spec: _Fields, activation: Activation, at: Place) -> None:
    names = {each.external.metric.name for each in spec.metrics if each.external}
    if spec.min_replicas or not names:
        at.error("needs minReplicas: 0 and an External metric. Add those, or remove this")
    if activation.min_replicas > spec.max_replicas:
        at["minReplicas"].error(f"is above maxReplicas ({spec.max_replicas}). Lower it")
    for name in sorted(activation.thresholds.keys() - names):
        at["thresholds"][name].error("is not one of its External metrics. Check the name")


rules(
    _MetricTarget,
    {"averageUtilization": integer(1), "averageValue": _positive, "value": _positive},
    finish=_finish_target,
)
rules(_ContainerResource, {"container": dns_label})
rules(_Identifier, {"name": metric_text, "selector": _selector})
rules(
    _Metric,
    {"type": choice(*_TARGET_TYPES, "Object")},
    finish=_check_metric,
)
rules(Activation, {"thresholds": map_of(lambda _, at: number(at)), "minReplicas": integer(1)})
rules(Rate, {"value": integer(1), "periodSeconds": integer(1, LONGEST_RATE_PERIOD)})
rules(_ScalingRules, {"stabilizationWindowSeconds": integer(0, 3600), "tolerance": _tolerance})
rules(
    _Fields,
    {
        "scaleTargetRef": _reference,
        "maxReplicas": integer(1),
        "metrics": list_of(_metric),
        "targetCPUUtilizationPercentage": integer(1),
    },
)
rules(HorizontalPodAutoscaler, finish=_check_autoscaler)
