"""A launch template version's data, to and from EC2's parameters.

Only the image, the instance type and the user data have a place in a spec. The rest is kept as it
was sent, and given back.
"""

import json
from base64 import b64encode
from typing import Any

from tidelog.services.gateway.aws.account import Account
from tidelog.services.gateway.aws.documents import as_fields, build_document
from tidelog.services.gateway.aws.errors import AwsError
from tidelog.services.gateway.aws.protocols import Data
from tidelog.shared.manifests.diagnostics import quote
from tidelog.shared.model.compute.launch_template import LaunchTemplateVersion
from tidelog.shared.model.compute.machine_image import DEFAULT_IMAGE, MachineSpec

_USED = ("ImageId", "InstanceType", "UserData")
_UNUSED = """BlockDeviceMapping CapacityReservationSpecification CpuOptions CreditSpecification
    DisableApiStop DisableApiTermination EbsOptimized ElasticGpuSpecification
    ElasticInferenceAccelerator EnclaveOptions HibernationOptions IamInstanceProfile
    InstanceInitiatedShutdownBehavior InstanceMarketOptions InstanceRequirements KernelId KeyName
    LicenseSpecification MaintenanceOptions MetadataOptions Monitoring NetworkInterface
    NetworkPerformanceOptions Operator Placement PrivateDnsNameOptions RamDiskId SecondaryInterface
    SecurityGroup SecurityGroupId TagSpecification"""
_MAX_UNUSED_BYTES = 16 * 2**10
_TOKEN = "ClientToken"  # noqa: S105 - a parameter's name
_LIST_NAMES = {
    ("", "LicenseSpecification"): "LicenseSet",
    ("NetworkInterface", "SecurityGroupId"): "GroupSet",
    ("SecondaryInterface", "PrivateIpAddress"): "PrivateIpAddressesSet",
}
"""In a reply, any other list has its name in the request, and `Set`."""


def new_version(
    account: Account, data: Data, description: str, client_token: str
) -> LaunchTemplateVersion:
    for name in data.keys() - {*_USED, *_UNUSED.split()}:
        raise _invalid(f"The parameter {quote(name)} is not supported. Leave it out.")
    unused = {name: value for name, value in data.items() if name not in _USED}
    _check(unused)
    stored = json.dumps(unused | {_TOKEN: client_token})
    if len(stored) > _MAX_UNUSED_BYTES:
        raise _invalid("The LaunchTemplateData is over 16 KiB, besides its UserData.")
    used = {"ImageId": DEFAULT_IMAGE} | {name: data[name] for name in _USED if data.get(name)}
    spec = build_document(None, "LaunchConfiguration", account.namespace, "a", as_fields(used)).spec
    assert isinstance(spec, MachineSpec)
    return LaunchTemplateVersion(1, spec, description, aws_unused=stored)


def _check(value: Any) -> None:
    if isinstance(value, list):
        for item in value:
            _check(item)
    elif isinstance(value, dict):
        if not all(name[:1].isalpha() and name.isalnum() for name in value):
            raise _invalid("The LaunchTemplateData has a malformed list or name.")
        if isinstance(ebs := value.get("Ebs"), dict) and ebs.get("DeleteOnTermination") == "false":
            raise _invalid(
                "A volume that outlives its instance is not supported. "
                "Give the MachineImage a hostPath volume for data that must last."
            )
        _check(list(value.values()))


def _invalid(message: str) -> AwsError:
    return AwsError("InvalidParameterValue", message)


def was_made_by(version: LaunchTemplateVersion, client_token: str) -> bool:
    """Whether a call with this token is a retry of the one that made the version."""
    return bool(client_token) and json.loads(version.aws_unused or "{}").get(_TOKEN) == client_token


def data_of(version: LaunchTemplateVersion) -> Data:
    """As a request would give it."""
    spec = version.data
    if not isinstance(spec, MachineSpec):
        spec = MachineSpec(spec.template.spec.containers[0].image or DEFAULT_IMAGE)
    data = json.loads(version.aws_unused or "{}") | {
        _TOKEN: "",
        "ImageId": "" if spec.image_id == DEFAULT_IMAGE else spec.image_id,
        "InstanceType": spec.instance_type,
        "UserData": b64encode(spec.user_data).decode(),
    }
    return {name: value for name, value in data.items() if value}


def as_reply(value: Any, within: str = "") -> Any:
    if isinstance(value, list):
        return [as_reply(item, within) for item in value]
    if not isinstance(value, dict):
        return value
    reply = {}
    for name, part in value.items():
        own = _LIST_NAMES.get((within, name), f"{name}Set") if isinstance(part, list) else name
        reply[own] = as_reply(part, name)
    return reply
