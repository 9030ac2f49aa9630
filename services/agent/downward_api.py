"""What a pod can learn about itself, through `fieldRef` and `resourceFieldRef`. No I/O."""

import json
import math
import re
from fractions import Fraction
from typing import NamedTuple

from tidelog.shared.model.common.quantity import parse_quantity
from tidelog.shared.model.compute.env_vars import ResourceFieldRef
from tidelog.shared.model.compute.host import HostSpec
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import Container

_MAP = re.compile(r"metadata\.(labels|annotations)(?:\['(.*)'\])?")


class Addresses(NamedTuple):
    host: str
    pod: str


def field_value(path: str, pod: Pod, addresses: Addresses) -> str | None:
    """None if a pod has no such field."""
    if match := _MAP.fullmatch(path):
        pairs = pod.labels if match[1] == "labels" else pod.annotations
        if match[2] is not None:
            return pairs.get(match[2], "")
        return "\n".join(f"{k}={json.dumps(pairs[k], ensure_ascii=False)}" for k in sorted(pairs))
    return {
        "metadata.name": pod.name,
        "metadata.namespace": pod.namespace,
        "metadata.uid": pod.uid,
        "spec.nodeName": pod.host or "",
        "spec.serviceAccountName": pod.template.spec.service_account_name or "default",
        **dict.fromkeys(("status.hostIP", "status.hostIPs"), addresses.host),
        **dict.fromkeys(("status.podIP", "status.podIPs"), addresses.pod),
    }.get(path)


def resource_value(ref: ResourceFieldRef, pod: Pod, own: Container, host: HostSpec | None) -> str:
    """In units of the divisor, rounded up. With no limit, the limit is all that the host has."""
    spec = pod.template.spec
    named = (c for c in spec.all_containers if c.name == ref.container_name)
    resources = next(named, own).resources
    bound, _, resource = ref.resource.partition(".")
    if bound == "requests":
        amount = resources.request(resource)
    else:
        amount = parse_quantity(resources.limits.get(resource, "0"))
        if not amount and host:
            amount = Fraction(host.cpus if resource == "cpu" else host.memory_bytes)
    return str(math.ceil(amount / (parse_quantity(ref.divisor) or 1)))
