"""The manifest of every kind. A new kind needs a file beside this one, and a row here."""

from dataclasses import dataclass
from typing import Any

from tidelog.shared.manifests.kinds.alarm import Alarm
from tidelog.shared.manifests.kinds.analysis_template import AnalysisTemplate
from tidelog.shared.manifests.kinds.auto_scaling_group import AutoScalingGroup
from tidelog.shared.manifests.kinds.cluster_analysis_template import ClusterAnalysisTemplate
from tidelog.shared.manifests.kinds.composite_alarm import CompositeAlarm
from tidelog.shared.manifests.kinds.config_map import ConfigMap
from tidelog.shared.manifests.kinds.cron_job import CronJob, cron_job_name
from tidelog.shared.manifests.kinds.deployment import Deployment
from tidelog.shared.manifests.kinds.horizontal_pod_autoscaler import HorizontalPodAutoscaler
from tidelog.shared.manifests.kinds.ingress import Ingress
from tidelog.shared.manifests.kinds.job import Job, job_name
from tidelog.shared.manifests.kinds.launch_configuration import LaunchConfiguration
from tidelog.shared.manifests.kinds.launch_template import LaunchTemplate
from tidelog.shared.manifests.kinds.machine_image import MachineImage
from tidelog.shared.manifests.kinds.metric_source import MetricSource
from tidelog.shared.manifests.kinds.namespace import Namespace
from tidelog.shared.manifests.kinds.notification import Notification
from tidelog.shared.manifests.kinds.persistent_volume_claim import PersistentVolumeClaim
from tidelog.shared.manifests.kinds.pod.spec import Pod
from tidelog.shared.manifests.kinds.replica_set import ReplicaSet
from tidelog.shared.manifests.kinds.rollout import Rollout
from tidelog.shared.manifests.kinds.scaling_policy import ScalingPolicy
from tidelog.shared.manifests.kinds.scheduled_action import ScheduledAction
from tidelog.shared.manifests.kinds.secret import Secret
from tidelog.shared.manifests.kinds.service import Service
from tidelog.shared.manifests.kinds.settings import Settings
from tidelog.shared.manifests.kinds.stack import Stack
from tidelog.shared.manifests.kinds.stateful_set import StatefulSet, stateful_set_name
from tidelog.shared.manifests.kinds.token import Token
from tidelog.shared.manifests.metadata import Body, Metadata, dns_label
from tidelog.shared.manifests.struct_reader import write
from tidelog.shared.manifests.values import Reader, choice
from tidelog.shared.model.config.resources import SETTINGS_NAME
from tidelog.shared.model.document import Document
from tidelog.shared.model.kinds import KINDS


@dataclass(frozen=True)
class KindManifest:
    body: type[Body]
    older_versions: tuple[str, ...] = ()
    """Values of `apiVersion` that are read as well as the kind's own."""
    read_name: Reader[str] | None = None
    """Checks `metadata.name`, if the kind is stricter than the rest of its API group."""
    target_field: str = ""
    """An autoscaler's reference to its target. If the target's kind is skipped, so is it."""
    refusal: str = ""
    """The error for applying one, if the kind can only be shown."""


MANIFESTS: dict[str, KindManifest | None] = {
    "Alarm": KindManifest(Alarm),
    "AnalysisRun": None,
    "AnalysisTemplate": KindManifest(AnalysisTemplate),
    "AutoScalingGroup": KindManifest(AutoScalingGroup),
    "ClusterAnalysisTemplate": KindManifest(ClusterAnalysisTemplate),
    "CompositeAlarm": KindManifest(CompositeAlarm),
    "ConfigMap": KindManifest(ConfigMap),
    "CronJob": KindManifest(CronJob, older_versions=("batch/v1beta1",), read_name=cron_job_name),
    "Deployment": KindManifest(Deployment),
    "HorizontalPodAutoscaler": KindManifest(
        HorizontalPodAutoscaler,
        older_versions=("autoscaling/v1", "autoscaling/v2beta2"),
        target_field="scaleTargetRef",
    ),
    "Host": None,
    "Ingress": KindManifest(Ingress),
    "Job": KindManifest(Job, read_name=job_name),
    "LaunchConfiguration": KindManifest(LaunchConfiguration),
    "LaunchTemplate": KindManifest(LaunchTemplate),
    "MachineImage": KindManifest(MachineImage),
    "MetricSource": KindManifest(MetricSource),
    "Namespace": KindManifest(Namespace, read_name=dns_label),
    "Notification": KindManifest(Notification),
    "PersistentVolumeClaim": KindManifest(PersistentVolumeClaim),
    "Pod": KindManifest(Pod),
    "Release": None,
    "ReplicaSet": KindManifest(ReplicaSet),
    "Rollout": KindManifest(Rollout),
    "ScalingPolicy": KindManifest(ScalingPolicy),
    "ScheduledAction": KindManifest(ScheduledAction),
    "Secret": KindManifest(Secret),
    "Service": KindManifest(Service),
    "Settings": KindManifest(Settings, read_name=choice(SETTINGS_NAME)),
    "Stack": KindManifest(
        Stack, refusal="a Stack cannot be written by hand. Apply its resources with --stack NAME"
    ),
    "StatefulSet": KindManifest(StatefulSet, read_name=stateful_set_name),
    "Token": KindManifest(Token, refusal="a Token cannot be applied. Use `tidelog token create`"),
}
"""None is for a read-only kind, which has no manifest."""

BODIES = {name: each.body for name, each in MANIFESTS.items() if each and not each.refusal}
"""The kinds that users can apply."""


def manifest_of(kind: str) -> KindManifest:
    manifest = MANIFESTS[kind]
    assert manifest, f"{kind} is read-only"
    return manifest


def to_manifest(document: Document) -> dict[str, Any]:
    """A document as a user would write it, with defaults filled in and no secret value."""
    metadata = Metadata(document.name, document.namespace, document.labels, document.annotations)
    return {
        "apiVersion": KINDS[document.kind].api_version,
        "kind": document.kind,
        "metadata": write(metadata),
        **write(manifest_of(document.kind).body.from_spec(document.spec)),
    }
