"""The kinds that a manifest can hold."""

from typing import Any

from tidelog.shared.manifests.diagnostics import Place, nearest, quote
from tidelog.shared.manifests.kinds.alarm import Alarm
from tidelog.shared.manifests.kinds.alarm_actions import CompositeAlarm
from tidelog.shared.manifests.kinds.analysis import AnalysisTemplate, ClusterAnalysisTemplate
from tidelog.shared.manifests.kinds.auto_scaling_group import AutoScalingGroup
from tidelog.shared.manifests.kinds.autoscaler import HorizontalPodAutoscaler
from tidelog.shared.manifests.kinds.configuration import ConfigMap, Namespace, Secret, Settings
from tidelog.shared.manifests.kinds.deployment import Deployment, ReplicaSet
from tidelog.shared.manifests.kinds.machine_image import LaunchConfiguration, MachineImage
from tidelog.shared.manifests.kinds.metric_source import MetricSource
from tidelog.shared.manifests.kinds.pod.spec import Pod
from tidelog.shared.manifests.kinds.rollout import Rollout
from tidelog.shared.manifests.kinds.scaling_policy import ScalingPolicy
from tidelog.shared.manifests.kinds.scheduled_action import ScheduledAction
from tidelog.shared.manifests.kinds.service import Service
from tidelog.shared.manifests.kinds.stack import Stack
from tidelog.shared.manifests.metadata import Body, Metadata
from tidelog.shared.manifests.struct_reader import write
from tidelog.shared.manifests.values import Reported, entries, read, text
from tidelog.shared.model.kinds import KINDS, OWN, Kind
from tidelog.shared.model.log.inputs import Document

BODIES: dict[str, type[Body]] = {
    body.__name__: body
    for body in (
        Alarm,
        AnalysisTemplate,
        AutoScalingGroup,
        ClusterAnalysisTemplate,
        CompositeAlarm,
        ConfigMap,
        Deployment,
        HorizontalPodAutoscaler,
        LaunchConfiguration,
        MachineImage,
        MetricSource,
        Namespace,
        Pod,
        ReplicaSet,
        Rollout,
        ScalingPolicy,
        ScheduledAction,
        Secret,
        Service,
        Settings,
    )
}

# Real kinds, which must not be taken for misspellings of those above.
_OTHER_KINDS = """
    Binding ControllerRevision CronJob DaemonSet DeploymentConfig Endpoints Event
    Host Ingress Job LimitRange List Node PersistentVolume
    PersistentVolumeClaim PodTemplate ReplicationController ResourceQuota
    ServiceAccount StatefulSet
"""
_OLDER_VERSIONS = {"HorizontalPodAutoscaler": ("autoscaling/v1", "autoscaling/v2beta2")}
_OTHER_FORMATS = {
    "services": "a Compose file",
}


def to_manifest(document: Document) -> dict[str, Any]:
    """A document as a user would write it, with defaults filled in and no secret value."""
    metadata = Metadata(document.name, document.namespace, document.labels, document.annotations)
    return {
        "apiVersion": KINDS[document.kind].api_version,
        "kind": document.kind,
        "metadata": write(metadata),
        **write(
            (Stack if document.kind == "Stack" else BODIES[document.kind]).from_spec(document.spec)
        ),
    }


def read_kind(at: Place) -> Kind | None:
    """A resource's kind, or None for one that is skipped."""
    _check_header(at)
    name, version = read(at["kind"], text), read(at["apiVersion"], text)
    if name == "HorizontalPodAutoscaler" and _is_skipped(target := at["spec"]["scaleTargetRef"]):
        kind = quote(target["kind"].text)
        at["kind"].warn(f"this autoscaler is skipped: Tidelog has no {kind} for it to scale")
        return None
    if name in BODIES and version in {KINDS[name].api_version, *_OLDER_VERSIONS.get(name, ())}:
        return KINDS[name]
    if (name, version) == ("Stack", OWN):
        at["kind"].error("a Stack cannot be written by hand. Apply its resources with --stack NAME")
        raise Reported
    if name in BODIES and not _is_foreign(version):
        right = KINDS[name].api_version
        at["apiVersion"].error(f"{quote(version)} has no {name} in Tidelog. Write {right}")
        raise Reported
    meant = _meant_kind(name)
    is_ours = not _is_foreign(version) or (meant in BODIES and KINDS[meant].api_version == version)
    if is_ours and meant not in {None, name}:
        at["kind"].error(f"{quote(name)} is not a known kind. Did you mean {meant}?")
        raise Reported
    at["kind"].warn(
        f"{quote(name)} of {quote(version)} is skipped: Tidelog cannot apply that kind. "
        "Remove it to silence this"
    )
    return None


def _check_header(at: Place) -> None:
    keys = entries(at)
    missing = [field for field in ("apiVersion", "kind") if not at[field].given]
    other = next((name for key, name in _OTHER_FORMATS.items() if key in keys), None)
    if other and len(missing) == 2:
        raise ValueError(f"this looks like {other}, which Tidelog cannot read. Write a manifest")
    if "resources" in keys and len(missing) == 2:
        raise ValueError(
            "this is not a manifest. If it is a Heat template, add heat_template_version. "
            "If it is Kustomize's, render it first"
        )
    for field in missing:
        if (near := nearest(field, keys, 0.75)) and near != field:
            at[near].error(f"unknown field. Did you mean {field}?")
        else:
            at[field].error("is required. A resource starts as `apiVersion: v1`, `kind: Pod` does")
    if missing:
        raise Reported


def _is_skipped(reference: Place) -> bool:
    kind, version = reference["kind"].text, reference["apiVersion"].text
    return kind in _OTHER_KINDS.split() or (
        _is_foreign(version) and _meant_kind(kind) not in BODIES
    )


def _is_foreign(version: str) -> bool:
    """Whether it is of some other project's group, whose kinds may be called anything."""
    group = version.partition("/")[0]
    return "/" in version and "." in group and not group.startswith(("tidelog.", "apps.k8s."))


def _meant_kind(name: str) -> str | None:
    for kind in KINDS.values():
        if name.lower() in {kind.plural, *kind.short_names} and name != "Node":
            return kind.name
    return nearest(name, [*BODIES, *_OTHER_KINDS.split()], 0.65 if len(name) < 5 else 0.8)
