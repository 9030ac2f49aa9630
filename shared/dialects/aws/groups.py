"""Auto Scaling groups."""

from tidelog.shared.dialects.aws.balancers import Balancer, label_of
from tidelog.shared.dialects.aws.launch_configurations import NOT_EC2
from tidelog.shared.dialects.aws.update_policy import update_policy
from tidelog.shared.dialects.templates.evaluation import Data
from tidelog.shared.dialects.templates.resource import Properties, Resource
from tidelog.shared.dialects.templates.stack import Fields
from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.model.common import arns
from tidelog.shared.model.common.selector import check_label
from tidelog.shared.model.compute.launch_template import DEFAULT, LATEST

_IGNORED = {
    "LifecycleHookSpecificationList": "only a container's preStop hook is run",
    "MaxInstanceLifetime": "a pod is not replaced for its age",
    "MetricsCollection": "a group's metrics are always published, in the namespace tidelog",
    "NotificationConfiguration NotificationConfigurations": "`tidelog log` shows what a group does",
    "AvailabilityZoneDistribution AvailabilityZoneIds AvailabilityZoneImpairmentPolicy "
    "CapacityRebalance CapacityReservationSpecification Context InstanceLifecyclePolicy "
    "InstanceMaintenancePolicy PlacementGroup ServiceLinkedRoleARN SkipZonalShiftValidation "
    "VPCZoneIdentifier": NOT_EC2,
}


def with_local_name(at: Place) -> Place | str:
    """Another resource's name, as Tidelog spells it."""
    return at.with_value(arns.local_name(at.text)) if at.text else at


class AutoScalingGroup(Resource):
    name_property = "AutoScalingGroupName"

    def own_attribute(self, name: str) -> Data:
        return arns.of_group(self.name) if name == "AutoScalingGroupARN" else None

    def translate(self) -> None:
        spec, labels = self.spec(), self._labels()
        self.add("AutoScalingGroup", spec, metadata={"labels": labels})
        self.properties.report_unused(_IGNORED)
        if (at := self.at[self.template.key("CreationPolicy")]).given:
            at.warn("is ignored: an apply does not wait for pods, or for their signals")

    def spec(self) -> Fields:
        given = self.properties
        return {
            **given.fields(
                "MinSize MaxSize DesiredCapacity DesiredCapacityType DefaultInstanceWarmup "
                "HealthCheckGracePeriod NewInstancesProtectedFromScaleIn DeletionProtection"
            ),
            "defaultCooldown": given.resolve("Cooldown"),
            "healthCheckType": self._health_check_type(),
            "terminationPolicies": self._termination_policies(),
            "availabilityZones": self._zones(),
            **self._balancers(),
            **self._launches(),
            "updatePolicy": update_policy(self),
        }

    def _launches(self) -> Fields:
        given = self.properties
        launch, mixed = given.within("LaunchTemplate"), given.within("MixedInstancesPolicy")
        if mixed.at.given:
            mixed.at.warn("only its launch template is used: pods have no instance types or prices")
            launch = mixed.within("LaunchTemplate").within("LaunchTemplateSpecification")
        names = (
            given.resolve("LaunchConfigurationName"),
            launch.resolve("LaunchTemplateId"),
            launch.resolve("LaunchTemplateName"),
        )
        version = self.template.resolve_optional(launch["Version"])
        if version.text not in {"", "1", LATEST, DEFAULT}:
            version.warn("is taken as $Latest: versions are numbered anew here")
        launch.report_unused()
        if "InstanceId" in given:
            given["InstanceId"].error("is not supported. Give the group a launch template")
        name = next((name for name in names if name.node.value), names[0])
        if name is names[0]:
            return {"launchConfigurationName": with_local_name(name)}
        wanted = version if version.text in {"1", DEFAULT} else LATEST
        return {"launchTemplate": {"launchTemplateName": with_local_name(name), "version": wanted}}

    def _health_check_type(self) -> Place | str:
        at = self.properties.resolve("HealthCheckType")
        types = {word.strip() for word in at.text.split(",")}
        if extra := types & {"EBS", "VPC_LATTICE"}:
            at.warn(f"{min(extra)} is ignored: {NOT_EC2}")
        elif len(types) == 1:
            return at
        return "ELB" if "ELB" in types else "EC2"

    def _termination_policies(self) -> list[Place]:
        listed = self.template.items(self.properties.resolve("TerminationPolicies"))
        kept = []
        for at in listed:
            if at.text.startswith(("arn:", f"{self.stack.name}-")):
                at.warn("is ignored: Tidelog cannot call a Lambda function")
            else:
                kept.append(at)
        return kept

    def _zones(self) -> Place | list[Place] | None:
        """The zones are optional, because a group with none runs on any host."""
        at = self.properties["AvailabilityZones"]
        if at.node.tag == "!GetAZs" or at["Fn::GetAZs"].given:
            return None
        zones = self.properties.resolve_optional("AvailabilityZones")
        if not isinstance(zones.node.value, list):
            return zones
        return [zone for zone in self.template.items(zones) if zone.node.value]

    def _balancers(self) -> Fields:
        """Pods join a Service by a label, and take its health check as their readiness probe."""
        labels: dict[str, str] = {}
        probe = None
        for field in ("LoadBalancerNames", "TargetGroupARNs", "TrafficSources"):
            for at in self.properties.references(field):
                member = at["Identifier"] if at["Identifier"].given else at
                evaluated = self.template.evaluate(member)
                balancer = self.template.by_name(evaluated.at.text)
                if evaluated.caveats or not isinstance(balancer, Balancer):
                    if evaluated.caveats or evaluated.at.node.value:
                        at.warn("is ignored: pods join only a load balancer of the same template")
                    continue
                labels |= label_of(evaluated.at.text)
                own = balancer.health_check()
                if probe and own:
                    at.warn("its health check is ignored: pods take that of their first balancer")
                probe = probe or own
        return {"podLabels": labels, "readinessProbe": probe}

    def _labels(self) -> dict[str, str]:
        labels = {}
        for at in self.properties.optional_items("Tags"):
            evaluated = self.template.evaluate(at)
            if evaluated.caveats:
                at.warn(f"is left out, as {evaluated.why_unusable}")
            elif evaluated.at.given:
                tag = Properties(self.template, evaluated.at)
                key, value = tag["Key"].text, tag["Value"].text
                try:
                    check_label(key[:320], value[:80])
                    labels[key] = value
                except ValueError:
                    at.warn(f"is left out: {quote(f'{key}={value}')} cannot be a label")
        return labels
