"""One-line builders for what a manifest would be translated to."""

from tidelog.shared.model.alarms.alarm import SIGNS, Action, AlarmSpec
from tidelog.shared.model.alarms.composite import CompositeSpec
from tidelog.shared.model.base import Target
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.compute.launch_template import LaunchTemplateSpec, LaunchTemplateVersion
from tidelog.shared.model.compute.pod_template import (
    Container,
    PodMetadata,
    PodSpec,
    PodTemplate,
    Resources,
    TemplateSpec,
)
from tidelog.shared.model.compute.volumes import HostPath, Volume, VolumeMount
from tidelog.shared.model.config.resources import SETTINGS_NAME, SettingsSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.network.service import ServicePort, ServiceSpec
from tidelog.shared.model.problems.notification import NotificationSpec, NotificationWebhook
from tidelog.shared.model.scaling.autoscaler import AutoscalerSpec, Bounds
from tidelog.shared.model.scaling.forecast import ForecastConfiguration
from tidelog.shared.model.scaling.metric_targets import MetricTarget
from tidelog.shared.model.scaling.policy import (
    CustomizedMetric,
    PolicySpec,
    PredefinedMetric,
    StepAdjustment,
    Tracking,
)
from tidelog.shared.model.scaling.scheduled_action import ScheduleSpec
from tidelog.shared.model.workloads.deployment import DeploymentSpec
from tidelog.shared.model.workloads.group import GroupSpec, HealthCheck, Resize
from tidelog.shared.model.workloads.strategies import (
    Canary,
    ManagedRoute,
    RollingUpdate,
    TrafficRouting,
)

WEB = {"app": "web"}


def template(version="v1", labels=WEB, *, image="", requests=None, host_path=False, **pod_spec):
    container = Container(
        "app",
        image,
        command=("app", version),
        resources=Resources(requests=requests or {}),
        volume_mounts=(VolumeMount("data", "data"),) * host_path,
    )
    volumes = (Volume("data", host_path=HostPath("/srv/data")),) * host_path
    return PodTemplate(PodSpec((container,), volumes=volumes, **pod_spec), PodMetadata(labels))


def version_of(pod_or_template):
    return getattr(pod_or_template, "template", pod_or_template).spec.containers[0].command[1]


def document(kind, name, spec, namespace="default", **metadata):
    return Document(kind, namespace, name, spec, **metadata)


def pod(name, labels=WEB, annotations=None, **pod_spec):
    spec = TemplateSpec(template(labels=labels, **pod_spec))
    return document("Pod", name, spec, labels=labels, annotations=annotations or {})


def replica_set(replicas=3, name="web", runs=None, selector=WEB, namespace="default"):
    spec = GroupSpec(runs or template(), selector=Selector(selector), size=Resize(replicas))
    return document("ReplicaSet", name, spec, namespace)


def deployment(replicas=3, version="v1", surge="25%", unavailable="25%", runs=None, **spec):
    spec = {"strategy": RollingUpdate(surge, unavailable), **spec}
    runs = runs or template(version)
    return document(
        "Deployment", "web", DeploymentSpec(runs, Selector(WEB), size=Resize(replicas), **spec)
    )


def rollout(strategy, replicas=4, version="v1", name="web", **spec):
    spec = DeploymentSpec(template(version), Selector(WEB), strategy, size=Resize(replicas), **spec)
    return document("Rollout", name, spec)


def routed(*steps, managed=(), **fields):
    """A canary whose traffic is split on the Service `web`."""
    routing = TrafficRouting(tuple(map(ManagedRoute, managed)))
    return Canary(
        steps, stable_service="web", canary_service="trial", traffic_routing=routing, **fields
    )


def service(name="web", selector=WEB, port=None):
    return document("Service", name, ServiceSpec(selector, (port or ServicePort(80, "http"),)))


def launch_configuration(version="v1", name="lc", **pod_spec):
    runs = template(version, restart_policy="OnReboot", **pod_spec)
    return document("LaunchConfiguration", name, TemplateSpec(runs))


def launch_template(version="v1", name="lt", **pod_spec):
    data = launch_configuration(version, **pod_spec).spec
    return document("LaunchTemplate", name, LaunchTemplateSpec((LaunchTemplateVersion(1, data),)))


def machine_image(version="v1", name="default", **pod_spec):
    return document("MachineImage", name, launch_configuration(version, **pod_spec).spec)


def auto_scaling_group(desired=None, minimum=1, maximum=5, name="asg", **spec):
    usual = {
        "launch_configuration": "lc",
        "health_check": HealthCheck(),
        "termination_policies": ("Default",),
        "guards_deletion": True,
    }
    size = Resize(desired, minimum, maximum)
    return document("AutoScalingGroup", name, GroupSpec(size=size, **usual | spec))


def policy(name, amount, by="ChangeInCapacity", target="AutoScalingGroup/asg", **spec):
    return document(
        "ScalingPolicy", name, PolicySpec(Target(*target.split("/")), by, amount, **spec)
    )


def schedule(name, desired=None, target="AutoScalingGroup/asg", annotations=None, **spec):
    spec = ScheduleSpec(Target(*target.split("/")), desired_capacity=desired, **spec)
    return document("ScheduledAction", name, spec, annotations=annotations or {})


def alarm(name="high", sign=">=", threshold=80, fires=(), **spec):
    usual = {
        "metric_name": "load",
        "statistic": "Average",
        "period": 1,
        "evaluation_periods": 2,
        "comparison_operator": next(name for name, each in SIGNS.items() if each == sign),
        "threshold": threshold,
        "alarm_actions": tuple(map(Action, fires)),
    }
    return document("Alarm", name, AlarmSpec(**usual | spec))


def composite(name, rule, fires=(), **spec):
    spec = {"alarm_actions": tuple(map(Action, fires)), **spec}
    return document("CompositeAlarm", name, CompositeSpec(rule, **spec))


def notification(name="team", url="https://pager.example/", **spec):
    return document("Notification", name, NotificationSpec(NotificationWebhook(url), **spec))


def settings(**spec):
    return document("Settings", SETTINGS_NAME, SettingsSpec(**spec), namespace="")


def step_policy(name, *steps, by="ChangeInCapacity", **spec):
    """Each step is its lower bound, its upper bound and its adjustment."""
    listed = tuple(
        StepAdjustment(
            metric_interval_lower_bound=lower,
            metric_interval_upper_bound=upper,
            scaling_adjustment=amount,
        )
        for lower, upper, amount in steps
    )
    return policy(name, None, by, step_adjustments=listed, **spec)


def tracking_policy(name, value, metric="ASGAverageCPUUtilization", tracking=None, **spec):
    if isinstance(metric, CustomizedMetric):
        chosen = {"customized_metric_specification": metric}
    else:
        chosen = {"predefined_metric_specification": PredefinedMetric(metric)}
    configuration = Tracking(value, **chosen, **tracking or {})
    return policy(name, None, None, target_tracking_configuration=configuration, **spec)


def forecast_policy(metric="requests_per_second", capacity="10", name="web", forecast=None, **spec):
    configuration = ForecastConfiguration(metric, capacity, **forecast or {})
    spec = {"target": "Deployment/web", "max_replicas": 50} | spec
    return policy(name, None, None, forecast_configuration=configuration, **spec)


HALF_THE_CPU = MetricTarget("Resource", "cpu", "Utilization", 50)


def hpa(*metric_targets, minimum=1, maximum=20, behavior=None, target="Deployment/web", **metadata):
    bounds, metric_targets = Bounds(minimum, maximum), metric_targets or (HALF_THE_CPU,)
    spec = AutoscalerSpec(Target(*target.split("/")), bounds, metric_targets, behavior)
    return document("HorizontalPodAutoscaler", "web", spec, **metadata)
