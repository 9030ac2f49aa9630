"""Every kind of resource, and the names that users call it by."""

from dataclasses import dataclass
from difflib import get_close_matches

from tidelog.shared.model.alarms.alarm import Alarm, AlarmSpec
from tidelog.shared.model.alarms.composite import Composite, CompositeSpec
from tidelog.shared.model.alarms.metric_source import MetricSource, MetricSourceSpec
from tidelog.shared.model.analysis.run import AnalysisRun, AnalysisTemplate, AnalysisTemplateSpec
from tidelog.shared.model.base import Resource, Target
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.machine_image import MachineImage, MachineSpec
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import TemplateSpec
from tidelog.shared.model.config.resources import (
    ConfigMap,
    ConfigMapSpec,
    Namespace,
    NamespaceSpec,
    Secret,
    SecretSpec,
    Settings,
    SettingsSpec,
)
from tidelog.shared.model.config.stack import Stack, StackSpec
from tidelog.shared.model.network.service import Service, ServiceSpec
from tidelog.shared.model.scaling.autoscaler import Autoscaler, AutoscalerSpec
from tidelog.shared.model.scaling.policy import Policy, PolicySpec
from tidelog.shared.model.scaling.scheduled_action import Schedule, ScheduleSpec
from tidelog.shared.model.workloads.deployment import Deployment, DeploymentSpec
from tidelog.shared.model.workloads.group import Group, GroupSpec, LaunchConfiguration

AnySpec = (
    AlarmSpec
    | AnalysisTemplateSpec
    | AutoscalerSpec
    | CompositeSpec
    | ConfigMapSpec
    | DeploymentSpec
    | GroupSpec
    | MachineSpec
    | MetricSourceSpec
    | NamespaceSpec
    | PolicySpec
    | ScheduleSpec
    | SecretSpec
    | ServiceSpec
    | SettingsSpec
    | StackSpec
    | TemplateSpec
)


@dataclass(frozen=True)
class Kind:
    name: str
    api_version: str
    resource: type[Resource]
    plural: str
    short_names: tuple[str, ...] = ()
    namespaced: bool = True
    """A resource of any other kind has the empty namespace."""


OWN = "tidelog/v1"
ARGO = "argoproj.io/v1alpha1"
KINDS = {
    kind.name: kind
    for kind in (
        Kind("Alarm", OWN, Alarm, "alarms"),
        Kind("AnalysisRun", ARGO, AnalysisRun, "analysisruns", ("ar",)),
        Kind("AnalysisTemplate", ARGO, AnalysisTemplate, "analysistemplates", ("at",)),
        Kind("AutoScalingGroup", OWN, Group, "autoscalinggroups", ("asg", "asgs")),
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
        Kind("Deployment", "apps/v1", Deployment, "deployments", ("deploy",)),
        Kind(
            "HorizontalPodAutoscaler",
            "autoscaling/v2",
            Autoscaler,
            "horizontalpodautoscalers",
            ("hpa", "hpas"),
        ),
        Kind("Host", OWN, Host, "hosts", ("node", "nodes", "no"), namespaced=False),
        Kind("LaunchConfiguration", OWN, LaunchConfiguration, "launchconfigurations", ("lc",)),
        Kind("MachineImage", OWN, MachineImage, "machineimages", ("ami", "image", "images")),
        Kind("MetricSource", OWN, MetricSource, "metricsources", ("source", "sources")),
        Kind("Namespace", "v1", Namespace, "namespaces", ("ns",), namespaced=False),
        Kind("Pod", "v1", Pod, "pods", ("po",)),
        Kind("ReplicaSet", "apps/v1", Group, "replicasets", ("rs",)),
        Kind("Rollout", "argoproj.io/v1alpha1", Deployment, "rollouts", ("ro",)),
        Kind("ScalingPolicy", OWN, Policy, "scalingpolicies", ("policy", "policies")),
        Kind("ScheduledAction", OWN, Schedule, "scheduledactions", ("schedule", "schedules")),
        Kind("Secret", "v1", Secret, "secrets"),
        Kind("Service", "v1", Service, "services", ("svc",)),
        Kind("Settings", OWN, Settings, "settings", namespaced=False),
        Kind("Stack", OWN, Stack, "stacks"),
    )
}
_BY_ANY_NAME = {
    name: kind
    for kind in KINDS.values()
    for name in (kind.name.lower(), kind.plural, *kind.short_names)
}


def known_by(spec: object) -> Target | None:
    """A policy or a schedule is known by its target as well as its name, and goes with it."""
    return spec.target if isinstance(spec, PolicySpec | ScheduleSpec) else None


def find_kind(word: str) -> Kind:
    """The kind that a user means by `rs`, `ReplicaSets` or `replicaset.apps`."""
    name = word.lower().partition(".")[0]
    if kind := _BY_ANY_NAME.get(name):
        return kind
    near = get_close_matches(name, _BY_ANY_NAME, n=1)
    hint = f"Did you mean {near[0]}?" if near else f"The kinds are {', '.join(KINDS)}."
    raise ValueError(f"there is no kind {word!r}. {hint}")
