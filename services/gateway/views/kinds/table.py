"""The view of each kind."""

from typing import Any

from tidelog.services.gateway.views.kinds import (
    alarm,
    analysis,
    autoscaler,
    claim,
    config,
    deployment,
    group,
    host,
    ingress,
    job,
    machine_image,
    metric_source,
    notification,
    pod,
    release,
    scaling_policy,
    scheduled_action,
    service,
    stack,
    stateful_set,
    token,
)
from tidelog.services.gateway.views.view import View
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.world import World

VIEWS: dict[str, type[View[Any]]] = {
    "Alarm": alarm.AlarmView,
    "AnalysisRun": analysis.AnalysisRunView,
    "AnalysisTemplate": analysis.AnalysisTemplateView,
    "AutoScalingGroup": group.AutoScalingGroupView,
    "ClusterAnalysisTemplate": analysis.AnalysisTemplateView,
    "CompositeAlarm": alarm.CompositeAlarmView,
    "ConfigMap": config.ConfigMapView,
    "CronJob": job.CronJobView,
    "Deployment": deployment.DeploymentView,
    "HorizontalPodAutoscaler": autoscaler.HorizontalPodAutoscalerView,
    "Host": host.HostView,
    "Ingress": ingress.IngressView,
    "Job": job.JobView,
    "LaunchConfiguration": machine_image.LaunchConfigurationView,
    "LaunchTemplate": machine_image.LaunchTemplateView,
    "MachineImage": machine_image.MachineImageView,
    "MetricSource": metric_source.MetricSourceView,
    "Namespace": config.NamespaceView,
    "Notification": notification.NotificationView,
    "PersistentVolumeClaim": claim.ClaimView,
    "Pod": pod.PodView,
    "Release": release.ReleaseView,
    "ReplicaSet": group.ReplicaSetView,
    "Rollout": deployment.RolloutView,
    "ScalingPolicy": scaling_policy.ScalingPolicyView,
    "ScheduledAction": scheduled_action.ScheduledActionView,
    "Secret": config.SecretView,
    "Service": service.ServiceView,
    "Settings": config.SettingsView,
    "Stack": stack.StackView,
    "StatefulSet": stateful_set.StatefulSetView,
    "Token": token.TokenView,
}


def view_of(world: World, resource: Resource, now: Instant) -> View[Any]:
    return VIEWS[resource.kind](world, resource, now)
