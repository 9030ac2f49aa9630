"""Amazon Resource Names. Tidelog makes them as AWS does, and reads only the names in them.

The partition, region, account and id are ignored, so an ARN that a script or a template kept from
AWS still finds the resource of that name here.
"""

import re
from hashlib import blake2b
from itertools import pairwise
from typing import NamedTuple

from tidelog.shared.model.base import derive_uid, name_suffix
from tidelog.shared.model.compute.machine_image import as_name

AWS_NAME = "tidelog.io/aws-name"
"""An annotation with the resource's name for AWS clients, if that differs from its own."""
AWS_UNUSED = "tidelog.io/aws-unused"
"""An annotation with the AWS parameters, or an alarm's actions, that have no effect here."""

PARTITION = "aws"
REGION = "us-east-1"
ACCOUNT = "000000000000"

_START = r"arn:[-\w]+:{service}:[-\w]*:\d*:"
_ALARM = re.compile(_START.format(service="cloudwatch") + r"alarm:(.+)")
_POLICY = re.compile(
    _START.format(service="autoscaling")
    + r"scalingPolicy:[^:]*:autoScalingGroupName/([^:]+):policyName/(.+)"
)


class PolicyName(NamedTuple):
    group: str
    policy: str


def local_name(name: str) -> str:
    """AWS allows any name. One that is invalid here is mapped to a unique valid one."""
    near = as_name(name)
    if near == name:
        return name
    return f"{near[:200] or 'aws'}-{name_suffix(derive_uid(name), 8)}"


def uuid_of(*parts: str) -> str:
    """An id in AWS's form that is always the same for these names."""
    digits = blake2b(repr(parts).encode(), digest_size=16).hexdigest()
    return "-".join(digits[start:end] for start, end in pairwise((0, 8, 12, 16, 20, 32)))


def _auto_scaling(kind: str, path: str, region: str) -> str:
    return f"arn:{PARTITION}:autoscaling:{region}:{ACCOUNT}:{kind}:{uuid_of(kind, path)}:{path}"


def of_group(name: str, region: str = REGION) -> str:
    return _auto_scaling("autoScalingGroup", f"autoScalingGroupName/{name}", region)


def of_launch_configuration(name: str, region: str = REGION) -> str:
    return _auto_scaling("launchConfiguration", f"launchConfigurationName/{name}", region)


def of_policy(group: str, name: str, region: str = REGION) -> str:
    return _auto_scaling("scalingPolicy", f"autoScalingGroupName/{group}:policyName/{name}", region)


def of_schedule(group: str, name: str, region: str = REGION) -> str:
    path = f"autoScalingGroupName/{group}:scheduledActionName/{name}"
    return _auto_scaling("scheduledUpdateGroupAction", path, region)


def of_alarm(name: str, region: str = REGION) -> str:
    return f"arn:{PARTITION}:cloudwatch:{region}:{ACCOUNT}:alarm:{name}"


def policy_in(text: str) -> PolicyName | None:
    """None if the text is not a scaling policy's ARN."""
    match = _POLICY.fullmatch(text)
    return PolicyName(*match.groups()) if match else None


def alarm_in(text: str) -> str | None:
    match = _ALARM.fullmatch(text)
    return match[1] if match else None
