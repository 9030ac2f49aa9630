"""What a user can apply: a resource's name, with its spec."""

from tidelog.shared.model.alarms.alarm import AlarmSpec
from tidelog.shared.model.alarms.composite import CompositeSpec
from tidelog.shared.model.alarms.metric_source import MetricSourceSpec
from tidelog.shared.model.analysis.run import AnalysisTemplateSpec
from tidelog.shared.model.base import Labels, Value
from tidelog.shared.model.compute.launch_template import LaunchTemplateSpec
from tidelog.shared.model.compute.machine_image import MachineSpec
from tidelog.shared.model.compute.pod_template import TemplateSpec
from tidelog.shared.model.config.resources import (
    ConfigMapSpec,
    NamespaceSpec,
    SecretSpec,
    SettingsSpec,
)
from tidelog.shared.model.config.stack import StackSpec
from tidelog.shared.model.config.token import TokenSpec
from tidelog.shared.model.network.ingress import IngressSpec
from tidelog.shared.model.network.service import ServiceSpec
from tidelog.shared.model.problems.notification import NotificationSpec
from tidelog.shared.model.scaling.autoscaler import AutoscalerSpec
from tidelog.shared.model.scaling.policy import PolicySpec
from tidelog.shared.model.scaling.scheduled_action import ScheduleSpec
from tidelog.shared.model.storage.claim import ClaimSpec
from tidelog.shared.model.workloads.cron_job import CronJobSpec
from tidelog.shared.model.workloads.deployment import DeploymentSpec
from tidelog.shared.model.workloads.group import GroupSpec
from tidelog.shared.model.workloads.job import JobSpec
from tidelog.shared.model.workloads.stateful_set import StatefulSetSpec

AnySpec = (
    AlarmSpec
    | AnalysisTemplateSpec
    | AutoscalerSpec
    | ClaimSpec
    | CompositeSpec
    | ConfigMapSpec
    | CronJobSpec
    | DeploymentSpec
    | GroupSpec
    | IngressSpec
    | JobSpec
    | LaunchTemplateSpec
    | MachineSpec
    | MetricSourceSpec
    | NamespaceSpec
    | NotificationSpec
    | PolicySpec
    | ScheduleSpec
    | SecretSpec
    | ServiceSpec
    | SettingsSpec
    | StackSpec
    | StatefulSetSpec
    | TemplateSpec
    | TokenSpec
)


class Document(Value):
    """One resource of a manifest, translated."""

    kind: str
    namespace: str
    name: str
    spec: AnySpec
    labels: Labels = {}
    annotations: Labels = {}
