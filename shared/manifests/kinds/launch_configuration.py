"""LaunchConfiguration, in AWS's field names."""

from msgspec.structs import replace

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.kinds.auto_scaling_group import NAMED_BY_METADATA
from tidelog.shared.manifests.kinds.config_map import base64
from tidelog.shared.manifests.metadata import SpecBody, dns_name
from tidelog.shared.manifests.struct_reader import dropped, ignored, read_struct, refused, rules
from tidelog.shared.manifests.values import matching
from tidelog.shared.model.compute.machine_image import MachineSpec
from tidelog.shared.model.compute.pod_template import TemplateSpec

MAX_USER_DATA_BYTES = 64 * 2**10


class LaunchConfiguration(SpecBody):
    spec: TemplateSpec | MachineSpec


def launch_spec(at: Place) -> TemplateSpec | MachineSpec:
    if at["imageId"].given and not at["template"].given:
        return read_struct(MachineSpec, at)
    return read_struct(TemplateSpec, at)


def _finish_template(spec: TemplateSpec, at: Place) -> TemplateSpec:
    """As on AWS, an instance that stops is replaced, unless the file says to restart it."""
    policy = at["template"]["spec"]["restartPolicy"]
    if policy.text == "OnFailure":
        policy.error("OnFailure is not for a group's pods. Write OnReboot or Always")
    if policy.given:
        return spec
    pod = replace(spec.template.spec, restart_policy="OnReboot")
    return TemplateSpec(replace(spec.template, spec=pod))


def _user_data(at: Place) -> bytes:
    if len(data := base64(at, "Encode it, as AWS asks too")) > MAX_USER_DATA_BYTES:
        raise ValueError("is over the limit of 64 KiB. Move the bulk of it into the image")
    return data


def _check_machine(spec: MachineSpec, at: Place) -> None:
    if spec.user_data and spec.user_data_secret_name:
        at["userDataSecretName"].error("takes the place of userData. Remove one")


_OTHERS = (
    ignored("launchConfigurationName", NAMED_BY_METADATA)
    | ignored("instanceId kernelId ramdiskId", "the template says what runs")
    | ignored(
        "instanceType keyName iamInstanceProfile instanceMonitoring spotPrice ebsOptimized "
        "associatePublicIpAddress placementTenancy metadataOptions classicLinkVPCId",
        "pods are not EC2 instances",
        unless=False,
    )
    | refused(
        "securityGroups classicLinkVPCSecurityGroups",
        "Guard the hosts with a firewall, then remove it",
    )
    | refused("blockDeviceMappings", "Give the template a hostPath volume for data that must last")
    | dropped("launchConfigurationARN createdTime")
)
_one_line = matching(r"[^\x00-\x1f\x7f-\x9f]{1,1024}", "one line of at most 1024 characters")

rules(LaunchConfiguration, {"spec": launch_spec})
rules(
    TemplateSpec,
    others=_OTHERS | ignored("imageId userData", "the template says what runs"),
    finish=_finish_template,
)
rules(
    MachineSpec,
    {
        "imageId": _one_line,
        "instanceType": _one_line,
        "userData": _user_data,
        "userDataSecretName": dns_name,
    },
    others=_OTHERS,
    finish=_check_machine,
)
