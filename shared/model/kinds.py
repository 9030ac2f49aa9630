"""Every kind of resource: its class, its names and its traits."""

from dataclasses import dataclass
from difflib import get_close_matches
from operator import attrgetter
from typing import Literal

from tidelog.shared.model.alarms.alarm import Alarm
from tidelog.shared.model.alarms.composite import Composite
from tidelog.shared.model.alarms.metric_source import MetricSource
from tidelog.shared.model.analysis.run import AnalysisRun, AnalysisTemplate
from tidelog.shared.model.base import Resource
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.launch_template import LaunchTemplate
from tidelog.shared.model.compute.machine_image import MachineImage
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.release import Release
from tidelog.shared.model.config.resources import (
    ConfigMap,
    Namespace,
    Secret,
    Settings,
)
from tidelog.shared.model.config.stack import Stack
from tidelog.shared.model.config.token import Token
from tidelog.shared.model.network.ingress import Ingress
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.problems.notification import Notification
from tidelog.shared.model.scaling.autoscaler import Autoscaler
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.scaling.scheduled_action import Schedule
from tidelog.shared.model.storage.claim import Claim
from tidelog.shared.model.workloads.cron_job import CronJob
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group, LaunchConfiguration, Workload
from tidelog.shared.model.workloads.job import Job
from tidelog.shared.model.workloads.stateful_set import StatefulSet


@dataclass(frozen=True)
class Kind:
    name: str
    api_version: str
    resource: type[Resource]
    plural: str
    short_names: tuple[str, ...] = ()
    namespaced: bool = True
    """If not, its resources have the empty namespace."""
    read_only: bool = False
    """Only Tidelog creates it, so it has no manifest."""
    rank_in_all: int | None = None
    """Where `get all` lists it, lowest first. With None, `get all` leaves it out."""
    size_owner: Literal["group-manager", "rollout-controller", "policy"] | None = None
    """The service that handles `scale` for it."""

    @property
    def scalable(self) -> bool:
        return self.size_owner is not None

    @property
    def is_workload(self) -> bool:
        """Whether it keeps a number of pods running, so that a policy or an HPA can target it."""
        return issubclass(self.resource, Workload)

    @property
    def has_rollouts(self) -> bool:
        """Whether it has revisions, and the `rollout` commands apply to it."""
        return issubclass(self.resource, Deployment | StatefulSet)

    @property
    def has_target(self) -> bool:
        """Whether it scales another resource, which its `spec.target` names."""
        return issubclass(self.resource, Autoscaler | Policy | Schedule)


OWN = "tidelog/v1"
ARGO = "argoproj.io/v1alpha1"
KINDS = {
    kind.name: kind
    for kind in (
        Kind("Alarm", OWN, Alarm, "alarms", rank_in_all=90),
        Kind("AnalysisRun", ARGO, AnalysisRun, "analysisruns", ("ar",), read_only=True),
        Kind("AnalysisTemplate", ARGO, AnalysisTemplate, "analysistemplates", ("at",)),
        Kind(
            "AutoScalingGroup",
            OWN,
            Group,
            "autoscalinggroups",
            ("asg", "asgs"),
            rank_in_all=60,
            size_owner="group-manager",
        ),
        Kind(
            "ClusterAnalysisTemplate",
            ARGO,
            AnalysisTemplate,
            "clusteranalysistemplates",
            ("cat",),
            namespaced=False,
        ),
        Kind("CompositeAlarm", OWN, Composite, "compositealarms"),
        Kind("ConfigMap", "v1", ConfigMap, "configmaps", ("cm",)),
        Kind("CronJob", "batch/v1", CronJob, "cronjobs", ("cj",), rank_in_all=64),
        Kind(
            "Deployment",
            "apps/v1",
            Deployment,
            "deployments",
            ("deploy",),
            rank_in_all=30,
            size_owner="rollout-controller",
        ),
        Kind(
            "HorizontalPodAutoscaler",
            "autoscaling/v2",
            Autoscaler,
            "horizontalpodautoscalers",
            ("hpa", "hpas"),
            size_owner="policy",
            rank_in_all=62,
        ),
        Kind("Host", OWN, Host, "hosts", ("node", "nodes", "no"), namespaced=False, read_only=True),
        Kind("Ingress", "networking.k8s.io/v1", Ingress, "ingresses", ("ing",)),
        Kind("Job", "batch/v1", Job, "jobs", rank_in_all=66),
        Kind("LaunchConfiguration", OWN, LaunchConfiguration, "launchconfigurations", ("lc",)),
        Kind("LaunchTemplate", OWN, LaunchTemplate, "launchtemplates", ("lt",)),
        Kind("MachineImage", OWN, MachineImage, "machineimages", ("ami", "image", "images")),
        Kind("MetricSource", OWN, MetricSource, "metricsources", ("source", "sources")),
        Kind("Namespace", "v1", Namespace, "namespaces", ("ns",), namespaced=False),
        Kind("Notification", OWN, Notification, "notifications"),
        Kind("PersistentVolumeClaim", "v1", Claim, "persistentvolumeclaims", ("pvc", "pvcs")),
        Kind("Pod", "v1", Pod, "pods", ("po",), rank_in_all=10),
        Kind("Release", OWN, Release, "releases", read_only=True),
        Kind(
            "ReplicaSet",
            "apps/v1",
            Group,
            "replicasets",
            ("rs",),
            rank_in_all=50,
            size_owner="group-manager",
        ),
        Kind(
            "Rollout",
            ARGO,
            Deployment,
            "rollouts",
            ("ro",),
            rank_in_all=40,
            size_owner="rollout-controller",
        ),
        Kind(
            "ScalingPolicy", OWN, Policy, "scalingpolicies", ("policy", "policies"), rank_in_all=70
        ),
        Kind(
            "ScheduledAction",
            OWN,
            Schedule,
            "scheduledactions",
            ("schedule", "schedules"),
            rank_in_all=80,
        ),
        Kind("Secret", "v1", Secret, "secrets"),
        Kind("Service", "v1", Service, "services", ("svc",), rank_in_all=20),
        Kind("Settings", OWN, Settings, "settings", namespaced=False),
        Kind("Stack", OWN, Stack, "stacks"),
        Kind(
            "StatefulSet",
            "apps/v1",
            StatefulSet,
            "statefulsets",
            ("sts",),
            rank_in_all=52,
            size_owner="group-manager",
        ),
        Kind("Token", OWN, Token, "tokens", namespaced=False),
    )
}

KINDS_IN_ALL = tuple(
    sorted(
        (kind for kind in KINDS.values() if kind.rank_in_all is not None),
        key=attrgetter("rank_in_all"),
    )
)
"""What `all` means: as in kubectl, what runs and scales, and not what configures it."""
SCALABLE_KINDS = tuple(kind.name for kind in KINDS.values() if kind.scalable)
WORKLOAD_KINDS = tuple(kind.name for kind in KINDS.values() if kind.is_workload)
ROLLOUT_KINDS = tuple(kind.name for kind in KINDS.values() if kind.has_rollouts)

_BY_ANY_NAME = {
    name: kind
    for kind in KINDS.values()
    for name in (kind.name.lower(), kind.plural, *kind.short_names)
}


def is_kind(word: str) -> bool:
    return word.lower() in _BY_ANY_NAME


def find_kind(word: str) -> Kind:
    """The kind that a user means by `rs`, `ReplicaSets` or `replicaset.apps`."""
    name = word.lower().partition(".")[0]
    if kind := _BY_ANY_NAME.get(name):
        return kind
    near = get_close_matches(name, _BY_ANY_NAME, n=1)
    hint = f"Did you mean {near[0]}?" if near else f"The kinds are {', '.join(KINDS)}."
    raise ValueError(f"there is no kind {word!r}. {hint}")
