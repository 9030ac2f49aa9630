"""Launch configurations. A MachineImage says what an ImageId runs."""

from base64 import b64encode
from typing import Annotated

from msgspec import Meta, field

from tidelog.services.gateway.aws.account import Account
from tidelog.services.gateway.aws.documents import (
    as_fields,
    aws_name,
    build_document,
    unused,
    with_json_annotation,
)
from tidelog.services.gateway.aws.errors import ValidationError
from tidelog.services.gateway.aws.pagination import Paged, by_name
from tidelog.services.gateway.aws.parameters import (
    Count,
    Name,
    Parameters,
    Text,
    Texts,
    as_time,
    given_fields,
)
from tidelog.services.gateway.aws.protocols import Data
from tidelog.shared.model.common import arns
from tidelog.shared.model.common.arns import AWS_UNUSED
from tidelog.shared.model.compute.machine_image import MachineSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.inputs import Delete
from tidelog.shared.model.workloads.group import LaunchConfiguration

KIND = "LaunchConfiguration"


class Ebs(Parameters):
    snapshot_id: Text | None = None
    volume_size: Count | None = None
    volume_type: Text | None = None
    delete_on_termination: bool | None = None
    iops: Count | None = None
    encrypted: bool | None = None
    throughput: Count | None = None


class BlockDevice(Parameters):
    device_name: Text
    virtual_name: Text | None = None
    ebs: Ebs | None = None
    no_device: bool | None = None


class Monitoring(Parameters):
    enabled: bool | None = None


class MetadataOptions(Parameters):
    http_tokens: Text | None = None
    http_put_response_hop_limit: Count | None = None
    http_endpoint: Text | None = None


class _Unused(Parameters, kw_only=True):
    """Accepted, stored and returned, but with no effect in Tidelog."""

    key_name: Text | None = None
    security_groups: Texts | None = None
    classic_link_id: Text | None = field(default=None, name="ClassicLinkVPCId")
    classic_link_groups: Texts | None = field(default=None, name="ClassicLinkVPCSecurityGroups")
    kernel_id: Text | None = None
    ramdisk_id: Text | None = None
    block_device_mappings: Annotated[tuple[BlockDevice, ...], Meta(max_length=30)] | None = None
    instance_monitoring: Monitoring | None = None
    spot_price: Text | None = None
    iam_instance_profile: Text | None = None
    ebs_optimized: bool | None = None
    associate_public_ip_address: bool | None = None
    placement_tenancy: Text | None = None
    metadata_options: MetadataOptions | None = None


class CreateLaunchConfiguration(_Unused, kw_only=True):
    launch_configuration_name: Name
    image_id: Name
    instance_type: Name | None = None
    user_data: str | None = None


async def create_launch_configuration(account: Account, given: CreateLaunchConfiguration) -> None:
    name = given.launch_configuration_name
    for device in given.block_device_mappings or ():
        if device.ebs and device.ebs.delete_on_termination is False:
            raise ValidationError(
                "A volume that outlives its instance is not supported. "
                "Give the MachineImage a hostPath volume for data that must last."
            )
    fields = as_fields(
        {
            "ImageId": given.image_id,
            "InstanceType": given.instance_type,
            "UserData": given.user_data,
        }
    )

    def make() -> Document:
        account.require_absent(KIND, name)
        document = build_document(None, KIND, account.namespace, name, fields)
        return with_json_annotation(document, AWS_UNUSED, given_fields(given, _Unused))

    await account.write(make)


class DescribeLaunchConfigurations(Paged, kw_only=True):
    launch_configuration_names: tuple[Name, ...] = ()


async def describe_launch_configurations(
    account: Account, given: DescribeLaunchConfigurations
) -> Data:
    found = account.all(LaunchConfiguration, KIND, given.launch_configuration_names)
    page, token = given.page(found, lambda each: by_name(each.name))
    return {"LaunchConfigurations": [_describe(account, each) for each in page], "NextToken": token}


def _describe(account: Account, configuration: LaunchConfiguration) -> Data:
    name, spec = aws_name(configuration), configuration.spec
    if not isinstance(spec, MachineSpec):
        spec = MachineSpec(spec.template.spec.containers[0].image or "")
    return {
        "LaunchConfigurationName": name,
        "LaunchConfigurationARN": arns.of_launch_configuration(name, account.region),
        "ImageId": spec.image_id,
        "InstanceType": spec.instance_type,
        "UserData": b64encode(spec.user_data).decode(),
        "CreatedTime": as_time(configuration.created),
        "SecurityGroups": [],
        "ClassicLinkVPCSecurityGroups": [],
        "BlockDeviceMappings": [],
        "KeyName": "",
        "KernelId": "",
        "RamdiskId": "",
        "InstanceMonitoring": {"Enabled": True},
        "EbsOptimized": False,
    } | unused(configuration, _Unused)


class DeleteLaunchConfiguration(Parameters):
    launch_configuration_name: Name


async def delete_launch_configuration(account: Account, given: DeleteLaunchConfiguration) -> None:
    configuration = account.get(LaunchConfiguration, KIND, given.launch_configuration_name)
    await account.send(Delete((configuration.ref,), **account.sender()), "ResourceInUse")
