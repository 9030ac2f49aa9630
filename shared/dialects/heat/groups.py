"""Heat's scaling groups. Each member's OS::Nova::Server becomes a pod."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from tidelog.shared.dialects.aws import groups as aws_groups
from tidelog.shared.dialects.aws.balancers import label_of
from tidelog.shared.dialects.aws.launch_configurations import NO_FIREWALL, user_data
from tidelog.shared.dialects.heat.balancers import Pool, PoolClient, PoolMember
from tidelog.shared.dialects.heat.resource import HeatResource
from tidelog.shared.dialects.heat.template import Nested, may_exist
from tidelog.shared.dialects.heat.values import NoOp
from tidelog.shared.dialects.templates.evaluation import Data
from tidelog.shared.dialects.templates.resource import Resource
from tidelog.shared.dialects.templates.stack import Fields
from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.values import BOOLEANS, AlreadyReported, entries, read
from tidelog.shared.model.common.selector import check_label
from tidelog.shared.model.compute.machine_image import DEFAULT_IMAGE

SERVER = "OS::Nova::Server"

_OWN_TYPE = re.compile(r"(?:OS|AWS)::\w+::(?:LBaaS::)?\w+")
"""Matches built-in types. Any other, such as OS::Nova::Server::Cirros, needs a registry entry."""
_HEAT_DEFAULTS = {"terminationPolicies": ["OldestInstance"]}
_DISKS = ("block_device_mapping_v2", "block_device_mapping")
_HEALTH_CHECK_GRACE_SECONDS = 120


class Group(HeatResource):
    def tags(self) -> dict[str, str]:
        """The tags by which alarms can select the group's members."""
        raise NotImplementedError


class AwsGroup(aws_groups.AutoScalingGroup, Group):
    def spec(self) -> Fields:
        spec = super().spec()
        cooldown = spec["defaultCooldown"]
        spec["defaultCooldown"] = cooldown if cooldown.given else 0
        return spec if spec["terminationPolicies"] else spec | _HEAT_DEFAULTS

    def tags(self) -> dict[str, str]:
        listed = map(self.template.resolve_optional, self.properties.optional_items("Tags"))
        own = dict.fromkeys(("metering.groupname", "AutoScalingGroupName"), self.manifest_name)
        return own | {tag["Key"].text: tag["Value"].text for tag in listed}


class AutoScalingGroup(Group, PoolClient):
    @cached_property
    def _member(self) -> Resource:
        at = self.template.expand(self.properties["resource"])
        if not at.given:
            at.error("is required. Add it, with the members' type and properties")
            raise AlreadyReported
        # Unlike a resource's own type, a member's is a property, so a function may give it.
        if isinstance(fields := at.node.value, dict) and at["type"].given:
            written = self.template.resolve(at["type"])
            at = replace(at, node=replace(at.node, value=fields | {"type": written.node}))
        member = self.template.make(f"{self.id}.member", at)
        if isinstance(member, Nested):
            member.child  # noqa: B018 - a URL is refused here, where elsewhere it is skipped
        elif not _OWN_TYPE.fullmatch(member.type):
            at[self.template.key("Type")].error(
                f"{quote(member.type)} is no type of Heat's. "
                "Add the environment file that maps it, with another -f"
            )
            raise AlreadyReported
        return member

    @cached_property
    def _parts(self) -> list[Resource]:
        """The resources that make up one member."""
        member = self._member
        inside = member.child.walk() if isinstance(member, Nested) else [member]
        return [part for part in inside if may_exist(part)]

    @property
    def _server(self) -> Resource | None:
        return next((part for part in self._parts if part.type == SERVER), None)

    def skip_reason(self) -> str:
        if reason := super().skip_reason():
            return reason
        return "" if self._server else f"its members have no {SERVER}"

    def own_attribute(self, name: str) -> Data:
        return self.live(name, "AutoScalingGroup") if name == "current_size" else None

    def tags(self) -> dict[str, str]:
        if not (server := self._server):
            return {}
        template, tags = server.template, {}
        whole = template.expand_optional(server.properties["metadata"])
        self.stack.require(whole)
        for key in read(whole.at, entries) if whole.at.node.value else ():
            evaluated = template.evaluate(whole.at[key])
            tags[key] = evaluated.at.text
            if key.startswith("metering."):  # Ceilometer sees no others.
                self.stack.require(evaluated)
        return tags

    def _labels(self, server: Resource) -> dict[str, str]:
        at, labels = server.properties.resolve_optional("metadata"), {}
        for key in read(at, entries) if at.node.value else ():
            try:
                check_label(key[:320], at[key].text[:80])
                labels[key] = at[key].text
            except ValueError:
                at[key].warn("cannot be a label, so only the stack's alarms see it")
        return labels

    def memberships(self) -> Iterator[tuple[str, Place]]:
        for part in self._parts:
            if isinstance(part, PoolMember) and (
                pool := part.property_text("pool") or part.property_text("pool_id")
            ):
                yield pool, part.properties.resolve("protocol_port")

    def translate(self) -> None:
        given, server = self.properties, self._server
        assert server
        cooldown, desired = given.resolve("cooldown"), given.resolve("desired_capacity")
        spec: Fields = {
            "launchConfigurationName": self.manifest_name,
            "minSize": given.resolve("min_size"),
            "maxSize": given.resolve("max_size"),
            "desiredCapacity": None if desired.text == "0" else desired,
            "defaultCooldown": cooldown if cooldown.given else 0,
            **_HEAT_DEFAULTS,
            **self._pools(),
            "updatePolicy": self._update_policy(),
        }
        spec["podLabels"] = self._labels(server) | spec["podLabels"]
        if zone := server.template.resolve_optional(server.properties["availability_zone"]).text:
            spec["availabilityZones"] = [aws_groups.with_local_name(self.at.with_value(zone))]
        self.add("LaunchConfiguration", self._machine(server))
        self.add("AutoScalingGroup", spec)
        given.report_unused()
        self._skip_the_rest(server)

    def _update_policy(self) -> Fields | None:
        at = self.properties["rolling_updates"]
        if (found := self.template.expand_optional(at)).caveats:
            at.warn(f"is left out, as {found.why_unusable}")
        if found.caveats or not found.at.given:
            return None
        rolling = self.properties.within("rolling_updates")
        fields: Fields = {
            "minInstancesInService": rolling.resolve_optional("min_in_service"),
            "maxBatchSize": rolling.resolve_optional("max_batch_size"),
            "pauseTime": rolling.resolve_optional("pause_time"),
        }
        rolling.report_unused(others="a rolling update has no such setting")
        return fields

    def _pools(self) -> Fields:
        joined = dict(self.memberships())
        pools = [p for p in self.template.all(Pool) if p.name in joined and not p.why_skipped]
        probes = (pool.readiness_probe(joined[pool.name]) for pool in pools)
        fields: Fields = {
            "podLabels": {key: value for p in pools for key, value in label_of(p.name).items()},
            "readinessProbe": next((probe for probe in probes if probe), None),
        }
        alarms = self.template.all(MemberHealthAlarm)
        if any(alarm.property_text("autoscaling_group_id") == self.name for alarm in alarms):
            fields["healthCheckType"] = "ELB"
            fields["healthCheckGracePeriod"] = _HEALTH_CHECK_GRACE_SECONDS
        return fields

    def _machine(self, server: Resource) -> Fields:
        given, resolve_optional = server.properties, server.template.resolve_optional
        listed = (disk for name in _DISKS for disk in given.optional_items(name))
        disks = [server.template.expand_optional(disk).at for disk in listed]
        images = [resolve_optional(disk[key]) for disk in disks for key in ("image", "image_id")]
        image = next((at for at in (given.resolve("image"), *images) if at.text), None)
        for disk in disks:
            kept = disk["delete_on_termination"]
            if BOOLEANS.get(resolve_optional(kept).text.lower()) is False:
                kept.error(
                    "asks for a disk that outlives its server, and a pod's files go with it. "
                    "Give the MachineImage a hostPath volume, then remove this"
                )
            disk.warn("is ignored: a pod has the volumes that its MachineImage gives")
        spec = {
            "imageId": image or DEFAULT_IMAGE,
            "instanceType": resolve_optional(given["flavor"]).text or None,
            **user_data(server, given["user_data"], self.manifest_name, encoded=False),
        }
        given.mark_used("user_data_format")
        given.report_unused(
            {"security_groups": NO_FIREWALL}, others="pods are not virtual machines"
        )
        return spec

    def _skip_the_rest(self, server: Resource) -> None:
        pools = {pool.name for pool in self.template.all(Pool)}
        for part in self._parts:
            if isinstance(part, PoolMember):
                if not pools & {part.property_text("pool"), part.property_text("pool_id")}:
                    part.skip("pods join only a pool of the same stack")
            elif isinstance(part, Nested) and part.why_skipped:
                part.skip(part.why_skipped)
            elif part is not server and not isinstance(part, Nested | NoOp):
                part.skip(f"a member of a group is one pod, which stands for {quote(server.id)}")


class MemberHealthAlarm(HeatResource):
    """It becomes the ELB health check type of its group."""

    def skip_reason(self) -> str:
        name = self.property_text("autoscaling_group_id")
        groups = self.template.all(AutoScalingGroup)
        return "" if any(each.name == name for each in groups) else "its group is not in this stack"

    def translate(self) -> None:
        self.properties.mark_used("autoscaling_group_id pool stack")
        self.properties.report_unused(others="the group itself replaces a pod that fails its check")
