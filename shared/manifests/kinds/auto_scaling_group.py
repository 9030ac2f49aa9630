"""AutoScalingGroup, in AWS's field names."""

from typing import Literal, Self

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.metadata import Body, labels, tidelog_name
from tidelog.shared.manifests.struct_reader import dropped, ignored, refused, rules
from tidelog.shared.manifests.values import choice, duration, integer, list_of, matching
from tidelog.shared.model.base import Labels, Seconds, Value
from tidelog.shared.model.compute.launch_template import VERSION_PATTERN, LaunchTemplateRef
from tidelog.shared.model.compute.probes import Probe
from tidelog.shared.model.workloads.group import (
    GroupSpec,
    HealthCheck,
    Process,
    Resize,
    TerminationPolicy,
)
from tidelog.shared.model.workloads.refresh import UpdatePolicy

NAMED_BY_METADATA = "the name is metadata.name"


class _GroupFields(Value, kw_only=True):
    launch_configuration_name: str = ""
    launch_template: LaunchTemplateRef | None = None
    min_size: int
    max_size: int
    desired_capacity: int | None = None
    availability_zones: tuple[str, ...] = ()
    default_cooldown: Seconds = 300
    default_instance_warmup: Seconds | None = None
    health_check_type: Literal["EC2", "ELB"] = "EC2"
    health_check_grace_period: Seconds = 0
    termination_policies: tuple[TerminationPolicy, ...] = ()
    new_instances_protected_from_scale_in: bool = False
    suspended_processes: tuple[Process, ...] = ()
    pod_labels: Labels = {}
    readiness_probe: Probe | None = None
    update_policy: UpdatePolicy | None = None


class AutoScalingGroup(Body):
    spec: _GroupFields

    def to_spec(self) -> GroupSpec:
        spec = self.spec
        return GroupSpec(
            launch_configuration=spec.launch_configuration_name or None,
            launch_template=spec.launch_template,
            update_policy=spec.update_policy,
            size=Resize(spec.desired_capacity, spec.min_size, spec.max_size),
            zones=tuple(dict.fromkeys(spec.availability_zones)),
            default_cooldown=spec.default_cooldown,
            default_warmup=spec.default_instance_warmup,
            health_check=HealthCheck(
                grace=spec.health_check_grace_period, readiness=spec.health_check_type == "ELB"
            ),
            termination_policies=spec.termination_policies or ("Default",),
            protects_new_pods=spec.new_instances_protected_from_scale_in,
            suspended=tuple(dict.fromkeys(spec.suspended_processes)),
            guards_deletion=True,
            pod_labels=spec.pod_labels,
            readiness_probe=spec.readiness_probe,
        )

    @classmethod
    def from_spec(cls, spec: GroupSpec) -> Self:
        health = spec.health_check or HealthCheck()
        return cls(
            _GroupFields(
                launch_configuration_name=spec.launch_configuration or "",
                launch_template=spec.launch_template,
                update_policy=spec.update_policy,
                min_size=spec.size.minimum or 0,
                max_size=spec.size.maximum or 0,
                desired_capacity=spec.size.desired,
                availability_zones=spec.zones,
                default_cooldown=spec.default_cooldown,
                default_instance_warmup=spec.default_warmup,
                health_check_type="ELB" if health.readiness else "EC2",
                health_check_grace_period=health.grace,
                termination_policies=spec.termination_policies,
                new_instances_protected_from_scale_in=spec.protects_new_pods,
                suspended_processes=spec.suspended,
                pod_labels=spec.pod_labels,
                readiness_probe=spec.readiness_probe,
            )
        )


def _check(spec: _GroupFields, at: Place) -> None:
    if spec.launch_template and spec.launch_configuration_name:
        at["launchTemplate"].error("takes the place of launchConfigurationName. Remove one")
    elif not (spec.launch_template or spec.launch_configuration_name):
        at["launchConfigurationName"].error("is required. Add it, or launchTemplate")
    minimum, maximum, desired = spec.min_size, spec.max_size, spec.desired_capacity
    if minimum > maximum:
        at["minSize"].error(f"{minimum} is above maxSize ({maximum}). Lower it, or raise maxSize")
    elif desired is not None and not minimum <= desired <= maximum:
        at["desiredCapacity"].error(
            f"{desired} is outside minSize and maxSize. "
            f"Write {minimum} to {maximum}, or leave it out"
        )


rules(
    LaunchTemplateRef,
    {
        "launchTemplateName": tidelog_name,
        "version": matching(VERSION_PATTERN, "a version's number, $Latest or $Default"),
    },
    others=refused("launchTemplateId", "Use launchTemplateName instead"),
)
rules(UpdatePolicy, {"maxBatchSize": integer(1), "pauseTime": duration})
rules(
    _GroupFields,
    {
        "launchConfigurationName": tidelog_name,
        "availabilityZones": list_of(tidelog_name),
        "defaultCooldown": duration,
        "defaultInstanceWarmup": lambda at: None if at.text == "-1" else duration(at),
        "healthCheckType": choice("EC2", "ELB", unsupported=("EBS", "VPC_LATTICE")),
        "healthCheckGracePeriod": duration,
        "podLabels": labels,
    },
    others=refused("mixedInstancesPolicy instanceId", "Use launchTemplate instead")
    | refused("desiredCapacityType", "Sizes are numbers of pods", unless="units")
    | refused("cooldown", "On a group it is called defaultCooldown")
    | refused("deletionProtection", "Remove it if `delete --force` may work", unless="none")
    | ignored("autoScalingGroupName", NAMED_BY_METADATA)
    | ignored("tags", "use metadata.labels")
    | ignored("loadBalancerNames targetGroupARNs trafficSources", "pods join no AWS load balancer")
    | ignored("lifecycleHookSpecificationList", "only a container's preStop hook is run")
    | ignored("maxInstanceLifetime", "a pod is not replaced for its age", unless=0)
    | ignored("metricsCollection enabledMetrics", "a group's metrics are always published")
    | ignored("notificationConfigurations", "`tidelog log` shows what a group does")
    | ignored(
        "vpcZoneIdentifier availabilityZoneIds placementGroup serviceLinkedRoleARN context "
        "capacityRebalance capacityReservationSpecification instanceMaintenancePolicy "
        "instanceLifecyclePolicy availabilityZoneDistribution availabilityZoneImpairmentPolicy "
        "skipZonalShiftValidation warmPoolConfiguration",
        "pods are not EC2 instances",
        unless=False,
    )
    | dropped("autoScalingGroupARN createdTime instances"),
    finish=_check,
)
