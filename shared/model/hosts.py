"""A machine with an agent on it."""

from tidelog.shared.model.base import Labels, Resource, Spec
from tidelog.shared.model.template import Driver

HOSTNAME_LABEL = "kubernetes.io/hostname"
ZONE_LABEL = "topology.kubernetes.io/zone"


class HostSpec(Spec):
    """What a host's agent declares."""

    address: str
    """Where other hosts reach its pods."""
    cpus: float
    memory_bytes: int
    drivers: tuple[Driver, ...]
    zone: str | None = None
    labels: Labels = {}


class Host(Resource, kw_only=True):
    spec: HostSpec
    lost: bool = False
    cordoned: bool = False
    draining: bool = False

    @property
    def all_labels(self) -> Labels:
        """What a nodeSelector sees: the agent's labels, then those given with `label`."""
        zone = {ZONE_LABEL: self.spec.zone} if self.spec.zone else {}
        return {HOSTNAME_LABEL: self.name, **zone, **self.spec.labels, **self.labels}
