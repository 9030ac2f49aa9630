"""The registry's rules for every kind. There is no default: each kind needs a line here."""

from typing import Any

from tidelog.services.registry.kinds.alarm import AlarmRules
from tidelog.services.registry.kinds.autoscaler import AutoscalerRules
from tidelog.services.registry.kinds.base import KindRules
from tidelog.services.registry.kinds.claim import ClaimRules
from tidelog.services.registry.kinds.composite_alarm import CompositeAlarmRules
from tidelog.services.registry.kinds.deployment import DeploymentRules
from tidelog.services.registry.kinds.group import GroupRules
from tidelog.services.registry.kinds.host import HostRules
from tidelog.services.registry.kinds.ingress import IngressRules
from tidelog.services.registry.kinds.job import CronJobRules, JobRules
from tidelog.services.registry.kinds.launch_configuration import LaunchConfigurationRules
from tidelog.services.registry.kinds.launch_template import LaunchTemplateRules
from tidelog.services.registry.kinds.machine_image import MachineImageRules
from tidelog.services.registry.kinds.metric_source import MetricSourceRules
from tidelog.services.registry.kinds.namespace import NamespaceRules
from tidelog.services.registry.kinds.notification import NotificationRules
from tidelog.services.registry.kinds.pod import PodRules
from tidelog.services.registry.kinds.release import ReleaseRules
from tidelog.services.registry.kinds.scaling_policy import ScalingPolicyRules
from tidelog.services.registry.kinds.scheduled_action import ScheduledActionRules
from tidelog.services.registry.kinds.service import ServiceRules
from tidelog.services.registry.kinds.stack import StackRules
from tidelog.services.registry.kinds.stateful_set import StatefulSetRules
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.document import Document


def pod_template_of(document: Document) -> PodTemplate | None:
    return RULES_BY_KIND[document.kind].pod_template(document.spec)


RULES_BY_KIND: dict[str, KindRules[Any, Any]] = {
    "Alarm": AlarmRules(),
    "AnalysisRun": KindRules(),
    "AnalysisTemplate": KindRules(),
    "AutoScalingGroup": GroupRules(),
    "ClusterAnalysisTemplate": KindRules(),
    "CompositeAlarm": CompositeAlarmRules(),
    "ConfigMap": KindRules(),
    "CronJob": CronJobRules(),
    "Deployment": DeploymentRules(),
    "HorizontalPodAutoscaler": AutoscalerRules(),
    "Host": HostRules(),
    "Ingress": IngressRules(),
    "Job": JobRules(),
    "LaunchConfiguration": LaunchConfigurationRules(),
    "LaunchTemplate": LaunchTemplateRules(),
    "MachineImage": MachineImageRules(),
    "MetricSource": MetricSourceRules(),
    "Namespace": NamespaceRules(),
    "Notification": NotificationRules(),
    "PersistentVolumeClaim": ClaimRules(),
    "Pod": PodRules(),
    "Release": ReleaseRules(),
    "ReplicaSet": GroupRules(),
    "Rollout": DeploymentRules(),
    "ScalingPolicy": ScalingPolicyRules(),
    "ScheduledAction": ScheduledActionRules(),
    "Secret": KindRules(),
    "Service": ServiceRules(pod_template_of),
    "Settings": KindRules(),
    "Stack": StackRules(),
    "StatefulSet": StatefulSetRules(),
    "Token": KindRules(),
}
