"""A machine with an agent on it."""

from tidelog.shared.model.base import Labels, Resource, Spec, Value
from tidelog.shared.model.compute.pod_template import Driver, PodSpec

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
    machine: str = ""
    """The machine's id, so that a second machine cannot join under the same name."""
    docker_advice: str = ""
    """How to give it Docker, if it has none and the way is known."""
    public_ingress: bool = False
    """Whether its router serves Ingresses on more than loopback."""


class NameProblem(Value):
    """Why Docker pods on a host cannot reach something by name."""

    message: str
    namespace: str = ""
    name: str = ""
    """The Service's name, or a pod's HOSTNAME.SUBDOMAIN. Empty if every name is affected."""

    def __str__(self) -> str:
        what = f"{self.name}.{self.namespace}" if self.name else "Services"
        return f"Docker pods cannot reach {what} by name: {self.message}"


class Host(Resource, kw_only=True):
    spec: HostSpec
    lost: bool = False
    cordoned: bool = False
    draining: bool = False
    data_keys: tuple[str, ...] = ()
    """The hostPaths that workloads have written to here. This outlives the workloads."""
    name_problems: tuple[NameProblem, ...] = ()

    def name_conflict(self, machine: str) -> str:
        """The error for an agent on another machine that uses this host's name. Else empty."""
        if machine == self.spec.machine:
            return ""
        return f"the name {self.name} belongs to another machine, at {self.spec.address}"

    @property
    def all_labels(self) -> Labels:
        """What a nodeSelector sees: the agent's labels, then those given with `label`."""
        zone = {ZONE_LABEL: self.spec.zone} if self.spec.zone else {}
        return {HOSTNAME_LABEL: self.name, **zone, **self.spec.labels, **self.labels}


def data_keys(namespace: str, name: str, spec: PodSpec) -> set[str]:
    """`name` is the workload's or, for a bare pod or a StatefulSet's, the pod's."""
    return {f"{namespace}/{name}:{path}" for path in spec.written_paths}
