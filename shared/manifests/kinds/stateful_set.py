"""StatefulSet."""

import dataclasses
from typing import Literal, Self

from msgspec.structs import replace

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.kinds.persistent_volume_claim import ClaimFields
from tidelog.shared.manifests.kinds.replica_set import ReplicaSetFields, check_template
from tidelog.shared.manifests.metadata import Body, Metadata, dns_label
from tidelog.shared.manifests.struct_reader import dropped, ignored, read_struct, rules
from tidelog.shared.manifests.syntax import Node
from tidelog.shared.manifests.values import items_if_list, matching, or_empty, read, unique
from tidelog.shared.model.base import Value
from tidelog.shared.model.workloads.group import Resize
from tidelog.shared.model.workloads.stateful_set import ClaimTemplate, StatefulSetSpec

stateful_set_name = matching(
    r"[a-z0-9](?:[-a-z0-9]{0,50}[a-z0-9])?",
    "at most 52 lower-case letters, digits or '-', with a letter or digit at each end",
)


class _RollingUpdate(Value):
    partition: int = 0


class _UpdateStrategy(Value):
    type: Literal["RollingUpdate", "OnDelete"] = "RollingUpdate"
    rolling_update: _RollingUpdate | None = None


class _Ordinals(Value):
    start: int = 0


class _RetentionPolicy(Value):
    pass


class _ClaimTemplate(Value):
    metadata: Metadata
    spec: ClaimFields = ClaimFields()


class _StatefulSetFields(ReplicaSetFields, kw_only=True):
    service_name: str = ""
    volume_claim_templates: tuple[_ClaimTemplate, ...] = ()
    pod_management_policy: Literal["OrderedReady", "Parallel"] = "OrderedReady"
    update_strategy: _UpdateStrategy = _UpdateStrategy()
    ordinals: _Ordinals | None = None
    revision_history_limit: int = 10
    persistent_volume_claim_retention_policy: _RetentionPolicy | None = None


class StatefulSet(Body):
    spec: _StatefulSetFields

    def to_spec(self) -> StatefulSetSpec:
        spec, strategy = self.spec, self.spec.update_strategy
        return StatefulSetSpec(
            template=spec.template,
            selector=spec.selector,
            size=Resize(desired=spec.replicas),
            min_ready_seconds=spec.min_ready_seconds,
            service_name=spec.service_name,
            claim_templates=tuple(
                ClaimTemplate(meta.name, each.spec.to_spec(), meta.labels, meta.annotations)
                for each in spec.volume_claim_templates
                for meta in [each.metadata]
            ),
            pod_management_policy=spec.pod_management_policy,
            update_strategy=strategy.type,
            partition=strategy.rolling_update.partition if strategy.rolling_update else 0,
            first_ordinal=spec.ordinals.start if spec.ordinals else 0,
            revision_history_limit=spec.revision_history_limit,
        )

    @classmethod
    def from_spec(cls, spec: StatefulSetSpec) -> Self:
        rolling = _RollingUpdate(spec.partition) if spec.update_strategy != "OnDelete" else None
        return cls(
            _StatefulSetFields(
                replicas=spec.size.desired,
                selector=spec.selector,
                template=spec.template,
                min_ready_seconds=spec.min_ready_seconds,
                service_name=spec.service_name,
                volume_claim_templates=tuple(
                    _ClaimTemplate(
                        Metadata(each.name, "", each.labels, each.annotations),
                        ClaimFields.from_spec(each.spec),
                    )
                    for each in spec.claim_templates
                ),
                pod_management_policy=spec.pod_management_policy,
                update_strategy=_UpdateStrategy(spec.update_strategy, rolling),
                ordinals=_Ordinals(spec.first_ordinal) if spec.first_ordinal else None,
                revision_history_limit=spec.revision_history_limit,
            )
        )


def _read_fields(at: Place) -> _StatefulSetFields:
    """Mounts may name a claim template, so the pod is read with a stand-in volume for each."""
    volumes, templates = at["template"]["spec"]["volumes"], at["volumeClaimTemplates"]
    given = items_if_list(volumes)
    names = {each["metadata"]["name"].text: None for each in items_if_list(templates)}
    for volume in given:
        names.pop(volume["name"].text, None)
    if names and (given or not volumes.given):
        # An invalid name is reported at its template, and not a second time here.
        stand_ins = [Node({"name": Node(name, 0)}, 0) for name in names if _is_label(at, name)]
        listed = Node([*(each.node for each in given), *stand_ins], volumes.node.line)
        at = dataclasses.replace(at, node=_with(at.node, ("template", "spec", "volumes"), listed))
    spec = read_struct(_StatefulSetFields, at)
    # As in Kubernetes, a claim template takes the place of a volume with its name.
    claims = {each.metadata.name for each in spec.volume_claim_templates}
    pod = spec.template.spec
    pod = replace(pod, volumes=tuple(each for each in pod.volumes if each.name not in claims))
    return replace(spec, template=replace(spec.template, spec=pod))


def _is_label(at: Place, name: str) -> bool:
    try:
        return bool(dns_label(at.with_value(name)))
    except ValueError:
        return False


def _with(node: Node, path: tuple[str, ...], leaf: Node) -> Node:
    """A copy with `leaf` at the path. The node is returned as it is if a parent is missing."""
    first, fields = path[0], node.value
    if not isinstance(fields, dict) or (path[1:] and first not in fields):
        return node
    child = _with(fields[first], path[1:], leaf) if path[1:] else leaf
    return dataclasses.replace(node, value=fields | {first: child})


def _check_claim_template(template: _ClaimTemplate, at: Place) -> None:
    read(at["metadata"]["name"], dns_label)
    if template.spec.volume_name:
        at["spec"]["volumeName"].error("would give every pod the same volume. Remove it")


def _check_strategy(strategy: _UpdateStrategy, at: Place) -> None:
    if strategy.type == "OnDelete" and strategy.rolling_update:
        at["rollingUpdate"].error("does not go with the type OnDelete. Remove one of them")


def _check_fields(spec: _StatefulSetFields, at: Place) -> None:
    check_template(spec.selector, spec.template, at)
    names = [each.metadata.name for each in spec.volume_claim_templates]
    unique(at["volumeClaimTemplates"], names, "metadata")


rules(_RollingUpdate, others=ignored("maxUnavailable", "one pod is updated at a time", unless=1))
rules(_UpdateStrategy, finish=_check_strategy)
rules(
    _RetentionPolicy,
    others=ignored("whenDeleted whenScaled", "only `delete pvc` deletes data", unless="Retain"),
)
rules(_ClaimTemplate, others=dropped("apiVersion kind status"), finish=_check_claim_template)
rules(_StatefulSetFields, {"serviceName": or_empty(dns_label)}, finish=_check_fields)
rules(StatefulSet, {"spec": _read_fields})
