"""A ScaledObject: its bounds, pace, pauses and fallback, and the resources for its triggers."""

from collections.abc import Iterator
from contextlib import suppress
from math import inf, nextafter

from tidelog.shared.dialects.keda.parameters import (
    Parameters,
    check_fields,
    read_authentication,
    required,
)
from tidelog.shared.dialects.keda.triggers import TRIGGERS, Measure
from tidelog.shared.dialects.templates.stack import Fields, template_node
from tidelog.shared.manifests.diagnostics import Place, nearest, quote
from tidelog.shared.manifests.header import is_skipped
from tidelog.shared.manifests.values import (
    AlreadyReported,
    boolean,
    choice,
    entries,
    integer,
    items,
    read,
    refusal,
)
from tidelog.shared.model.common.quantity import as_quantity
from tidelog.shared.model.scaling.autoscaler import DRY_RUN
from tidelog.shared.model.scaling.metric_targets import SYNC_PERIOD_SECONDS

MAX_TRIGGERS = 100

_SPEC_FIELDS = """
    scaleTargetRef pollingInterval cooldownPeriod initialCooldownPeriod idleReplicaCount
    minReplicaCount maxReplicaCount fallback advanced triggers
"""
_TRIGGER_FIELDS = (
    "type",
    "name",
    "metadata",
    "metricType",
    "authenticationRef",
    "useCachedMetrics",
)
_PAUSED = "autoscaling.keda.sh/paused"
_LONGEST_WINDOW = 3600
_LONGEST_INTERVAL = 60
"""A sample is valid for two minutes, which then allows for one that is late."""

Authentications = dict[tuple[str, str, str], Place]
"""By kind, namespace and name."""


def translate(documents: list[Place], default_namespace: str) -> Iterator[tuple[str, Place]]:
    """The manifests for one apply's ScaledObjects and TriggerAuthentications, with their kinds."""

    def namespace_of(at: Place) -> str:
        is_shared = at["kind"].text.startswith("Cluster")
        return "" if is_shared else at["metadata"]["namespace"].text or default_namespace

    objects = [at for at in documents if at["kind"].text == "ScaledObject"]
    authentications = {
        (at["kind"].text, namespace_of(at), at["metadata"]["name"].text): at
        for at in documents
        if at["kind"].text != "ScaledObject"
    }
    for at in () if objects else authentications.values():
        at["kind"].warn("is not stored. Apply it together with the ScaledObjects that use it")
    for at in objects:
        with suppress(AlreadyReported):
            yield from _ScaledObject(at, namespace_of(at), authentications).translate()


def _count(at: Place, default: int, minimum: int = 0) -> int:
    return read(at, integer(minimum)) if at.given else default


def _fields(at: Place) -> Fields:
    return {key: at[key] for key in read(at, entries)} if at.given else {}


class _ScaledObject:
    def __init__(self, at: Place, namespace: str, authentications: Authentications) -> None:
        self._at, self._spec = at, at["spec"]
        self._namespace, self._authentications = namespace, authentications
        self._name = required(at["metadata"]["name"]).text
        self._annotations = at["metadata"]["annotations"]
        self._manifests: list[tuple[str, Place]] = []
        self._metrics: list[Fields] = []
        self._thresholds: dict[str, float] = {}
        check_fields(self._spec, _SPEC_FIELDS.split())
        reference = self._spec["scaleTargetRef"]
        check_fields(reference, ("apiVersion", "kind", "name", "envSourceContainerName"))
        kind = reference["kind"] if reference["kind"].text else "Deployment"
        self._target = {"kind": kind, "name": required(reference["name"])}
        self._variables = {
            "workload": self._target,
            "container": reference["envSourceContainerName"],
        }
        self._minimum = _count(self._spec["minReplicaCount"], 0)
        self._may_sleep = self._minimum == 0 or self._spec["idleReplicaCount"].given

    def translate(self) -> list[tuple[str, Place]]:
        spec, advanced = self._spec, self._spec["advanced"]
        if is_skipped(spec["scaleTargetRef"]):
            kind = quote(spec["scaleTargetRef"]["kind"].text)
            self._at["kind"].warn(f"is skipped: Tidelog has no {kind} for it to scale")
            return []
        self._check_options()
        triggers = read(spec["triggers"], items) if spec["triggers"].given else []
        if not 0 < len(triggers) <= MAX_TRIGGERS:
            raise refusal(spec["triggers"], f"must list from 1 to {MAX_TRIGGERS} triggers")
        errors = len(spec.report.errors)
        for index, trigger in enumerate(triggers):
            with suppress(AlreadyReported):
                self._add_trigger(trigger, index)
        if len(spec.report.errors) > errors:
            raise AlreadyReported
        name = advanced["horizontalPodAutoscalerConfig"]["name"]
        body = {"scaleTargetRef": self._target, "metrics": self._metrics} | self._bounds()
        self._add(
            "HorizontalPodAutoscaler",
            name if name.text else f"keda-hpa-{self._name}",
            self._at,
            {"spec": body | {"behavior": self._behavior()}},
            annotations=self._own_annotations(),
        )
        return self._manifests

    def _add(self, kind: str, name: Place | str, at: Place, body: Fields, **more: Fields) -> None:
        given = self._at["metadata"]
        if isinstance(name, str):
            name = given["name"].with_value(name)
        metadata = {"name": name, "namespace": given["namespace"], "labels": given["labels"]}
        node = template_node({"metadata": metadata | more} | body, at)
        self._manifests.append((kind, Place(at.report, at.file, node, at.path)))

    def _check_options(self) -> None:
        spec, advanced = self._spec, self._spec["advanced"]
        known = ("horizontalPodAutoscalerConfig", "restoreToOriginalReplicaCount")
        check_fields(advanced, (*known, "scalingModifiers"))
        check_fields(advanced[known[0]], ("name", "behavior"))
        check_fields(spec["fallback"], ("failureThreshold", "replicas", "behavior"))
        if advanced["scalingModifiers"].node.value:
            advanced["scalingModifiers"].error(
                "is not supported. Compute the formula in a query, or publish its result"
            )
        if advanced[known[1]].given and read(advanced[known[1]], boolean):
            advanced[known[1]].warn("is ignored: without its autoscaler, a workload keeps its size")
        if _count(spec["initialCooldownPeriod"], 0) > _count(spec["cooldownPeriod"], 300):
            spec["initialCooldownPeriod"].warn("is ignored: the first wait is the cooldownPeriod")

    def _add_trigger(self, at: Place, index: int) -> None:
        check_fields(at, _TRIGGER_FIELDS)
        kind, name = required(at["type"]).text, f"{self._name}-s{index}-{at['type'].text}"
        if kind not in {"cpu", "memory", *TRIGGERS}:
            near = nearest(kind, ("cpu", "memory", *TRIGGERS), 0.85)
            raise refusal(
                at["type"],
                f"{quote(kind)} is not supported. {f'Did you mean {near}? ' if near else ''}"
                "Publish its figure with `tidelog publish NAME VALUE`, and scale on the External "
                "metric NAME in a HorizontalPodAutoscaler. Or serve it to a prometheus or "
                "metrics-api trigger",
            )
        if not at["metadata"].given:
            raise refusal(at["metadata"], "is required. Add it")
        read(at["metadata"], entries)
        given = Parameters(at["metadata"], self._authentication(at), self._variables, name)
        if kind in TRIGGERS:
            measures = [m for m in TRIGGERS[kind](given) if self._may_sleep or not m.only_wakes]
            if given.secret_data:
                self._add("Secret", name, at, {"data": given.secret_data})
            for each in measures:
                self._add_source(f"{name}-backlog" if each.only_wakes else name, each, at, given)
        else:
            self._metrics.append(_resource_metric(kind, at, given))
        given.report_unread()

    def _authentication(self, trigger: Place) -> dict[str, Fields]:
        if not (reference := trigger["authenticationRef"]).given:
            return {}
        check_fields(reference, ("name", "kind"))
        kind, name = reference["kind"].text or "TriggerAuthentication", required(reference["name"])
        is_shared = kind == "ClusterTriggerAuthentication"
        found = self._authentications.get((kind, "" if is_shared else self._namespace, name.text))
        if found is None:
            raise refusal(
                name,
                f"these files have no {quote(kind)} of that name in {quote(self._namespace)}. "
                "It is not stored, so apply it together with this",
            )
        if is_shared:
            reference.warn(f"its Secrets are looked for in the namespace {quote(self._namespace)}")
        return read_authentication(found["spec"], self._variables)

    def _add_source(self, name: str, measure: Measure, at: Place, given: Parameters) -> None:
        basis = "AverageValue"
        if at["metricType"].text and not measure.only_wakes:
            basis = read(at["metricType"], choice("AverageValue", "Value"))
        # KEDA's HPA asks at its own pace, unless the trigger caches its value.
        is_cached = at["useCachedMetrics"].given and read(at["useCachedMetrics"], boolean)
        longest = _LONGEST_INTERVAL if is_cached else SYNC_PERIOD_SECONDS
        dimensions = {"namespace": self._namespace}
        spec = measure.source | {
            "interval": min(_count(self._spec["pollingInterval"], 30, 1), longest),
            "dimensions": dimensions,
            "valueFrom": given.value_from,
            "fallback": self._fallback(measure, basis),
        }
        self._add("MetricSource", name, at, {"spec": spec})
        goal = {"type": basis, basis[0].lower() + basis[1:]: as_quantity(measure.target)}
        metric = {"name": name, "selector": {"matchLabels": dimensions}}
        self._metrics.append({"type": "External", "external": {"metric": metric, "target": goal}})
        self._thresholds[name] = measure.activation
        if self._may_sleep and measure.source.get("redis", {}).get("count") == "unacknowledged":
            given["consumerGroup"].warn(
                "with no lagCount only entries that a pod has taken count, so this trigger "
                "cannot wake the workload. Add lagCount"
            )

    def _fallback(self, measure: Measure, basis: str) -> Fields | None:
        at = self._spec["fallback"]
        if not at.given or measure.only_wakes or "cron" in measure.source:
            return None
        threshold, replicas = (
            read(required(at[key]), integer()) for key in ("failureThreshold", "replicas")
        )
        behavior = at["behavior"].text or "static"
        if behavior == "static" and basis == "AverageValue" and replicas:
            value = replicas * measure.target
            if self._may_sleep:
                value = max(value, nextafter(measure.activation, inf))
            return {"failureThreshold": threshold, "value": value}
        if behavior != "currentReplicas":
            at.warn(
                "is ignored, so a failing trigger keeps the current size. A fallback must be "
                "static, of 1 or more replicas, and for an AverageValue"
            )
        return None

    def _bounds(self) -> Fields:
        spec, minimum = self._spec, self._minimum
        maximum = _count(spec["maxReplicaCount"], 100, 1)
        if minimum > maximum:
            raise refusal(
                spec["minReplicaCount"], f"is above maxReplicaCount ({maximum}). Lower it"
            )
        if spec["idleReplicaCount"].given and _count(spec["idleReplicaCount"], 0):
            raise refusal(spec["idleReplicaCount"], "can only be 0. Use minReplicaCount")
        if paused := _count(self._annotations[f"{_PAUSED}-replicas"], 0):
            return {"minReplicas": paused, "maxReplicas": paused}
        if not (self._may_sleep and self._thresholds):
            return {"minReplicas": max(1, minimum), "maxReplicas": maximum}
        thresholds = {name: value for name, value in self._thresholds.items() if value}
        activation = {"thresholds": thresholds, "minReplicas": max(1, minimum)}
        return {"minReplicas": 0, "maxReplicas": maximum, "activation": activation}

    def _behavior(self) -> Fields | None:
        at = self._spec["advanced"]["horizontalPodAutoscalerConfig"]["behavior"]
        behavior = {key: _fields(place) for key, place in _fields(at).items()}
        if self._may_sleep and self._thresholds:
            window = self._scale_down_window(at["scaleDown"]["stabilizationWindowSeconds"])
            behavior.setdefault("scaleDown", {})["stabilizationWindowSeconds"] = window
        for suffix, direction in (("-scale-in", "scaleDown"), ("-scale-out", "scaleUp")):
            if self._is_set(_PAUSED + suffix):
                behavior.setdefault(direction, {})["selectPolicy"] = "Disabled"
        return behavior or None

    def _scale_down_window(self, given: Place) -> int:
        """One window serves for scaling in and for scaling to zero."""
        at = self._spec["cooldownPeriod"]
        cooldown = _count(at, 300)
        window = read(given, integer(0, _LONGEST_WINDOW)) if given.given else 0
        chosen = max(min(cooldown, _LONGEST_WINDOW), window)
        if chosen != cooldown or (given.given and chosen != window):
            (given if chosen == cooldown else at).warn(
                f"becomes {chosen}: cooldownPeriod and the scale-down window are one setting here, "
                f"of at most {_LONGEST_WINDOW} s. Give both the same value to silence this"
            )
        return chosen

    def _is_set(self, annotation: str) -> bool:
        at = self._annotations[annotation]
        return at.given and read(at, boolean)

    def _own_annotations(self) -> Fields:
        kept = {key: at for key, at in _fields(self._annotations).items() if "keda.sh/" not in key}
        replicas = self._annotations[f"{_PAUSED}-replicas"]
        if _count(replicas, 1) == 0:
            replicas.warn("pauses it at its current size. Then run `tidelog scale --replicas 0`")
        elif replicas.given or not self._is_set(_PAUSED):
            return kept
        return kept | {DRY_RUN: "true"}


def _resource_metric(name: str, trigger: Place, given: Parameters) -> Fields:
    # Older versions of KEDA have the type among the metadata.
    at = given["type"] if given["type"].given else trigger["metricType"]
    basis = read(required(at), choice("Utilization", "AverageValue"))
    field = "averageUtilization" if basis == "Utilization" else "averageValue"
    metric = {"name": name, "target": {"type": basis, field: given.required("value")}}
    if (container := given["containerName"]).given:
        return {"type": "ContainerResource", "containerResource": metric | {"container": container}}
    return {"type": "Resource", "resource": metric}
