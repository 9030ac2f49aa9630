"""Settings: Tidelog's own limits and timeouts."""

from ipaddress import IPv4Network

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.metadata import SpecBody
from tidelog.shared.manifests.struct_reader import rules
from tidelog.shared.manifests.values import (
    duration,
    integer,
    list_of,
)
from tidelog.shared.model.config.resources import (
    SUBNET_PREFIX_LENGTH,
    SettingsSpec,
)

LARGEST_FILE_BYTES = 8 * 2**20
"""The upper bound of maxFileBytes. A commit holds an apply twice, and must fit one NATS message."""


class Settings(SpecBody):
    spec: SettingsSpec


def _host_timeout(at: Place) -> float:
    if (seconds := duration(at)) < 2:
        raise ValueError("is so short that healthy hosts would be lost. Write 2s or more")
    return seconds


def _subnet(at: Place) -> str:
    try:
        subnet = IPv4Network(at.text)
    except ValueError:
        raise ValueError("is not an IPv4 subnet. Write one such as 10.212.0.0/14") from None
    if not 8 <= subnet.prefixlen <= SUBNET_PREFIX_LENGTH:
        raise ValueError(f"must be from a /8 to a /{SUBNET_PREFIX_LENGTH}, such as 10.212.0.0/14")
    return str(subnet)


rules(
    SettingsSpec,
    {
        # The lower bounds still allow applying a Settings file that raises the limits again.
        "maxFileBytes": integer(1024, LARGEST_FILE_BYTES),
        "maxFileDepth": integer(10, 200),
        "maxPodsPerGroup": integer(1),
        "maxSamplesPerMessage": integer(1),
        "maxDimensions": integer(1),
        "maxSeries": integer(1),
        "hostTimeout": _host_timeout,
        "drainTimeout": duration,
        "dockerSubnets": list_of(_subnet),
    },
)
