"""What a pod runs: the part of Kubernetes' pod template that Tidelog supports."""

from collections.abc import Iterable
from fractions import Fraction
from math import inf
from typing import Literal

from tidelog.shared.model.base import Labels, Spec, Value
from tidelog.shared.model.common.quantity import parse_quantity
from tidelog.shared.model.compute.env_vars import (
    EnvFrom,
    EnvVar,
    NameRef,
)
from tidelog.shared.model.compute.pins import Pins
from tidelog.shared.model.compute.probes import (
    Lifecycle,
    Probe,
)
from tidelog.shared.model.compute.security_context import (
    PodSecurityContext,
    SecurityContext,
)
from tidelog.shared.model.compute.volumes import (
    Volume,
    VolumeMount,
)

DOCKER_NETWORK = "tidelog.io/docker-network"
"""An annotation that names an existing Docker network for the pod to join."""
CLAIM = "PersistentVolumeClaim"
MACHINE_IMAGE = "tidelog.io/image-id"
"""An annotation on a pod that stands in for a virtual machine."""
USER = "tidelog.io/user"
"""An annotation with Docker's USER[:GROUP], which may be names, unlike `runAsUser`."""
RESTART = "tidelog.io/restart"
"""An annotation, `no` or `on-failure` as in Docker. Unlike `restartPolicy`, it ends no pod."""
IMAGE_PATTERN = r"\w[-\w.:/@+\[\]]*"


class Port(Value):
    container_port: int
    name: str = ""
    protocol: Literal["TCP", "UDP"] = "TCP"


class Resources(Value):
    """Quantities of `cpu` and `memory`."""

    requests: dict[str, str] = {}
    limits: dict[str, str] = {}

    def requested(self, resource: str) -> str:
        """As in Kubernetes, a limit stands in for a missing request."""
        return self.requests.get(resource) or self.limits.get(resource) or "0"

    def request(self, resource: str) -> Fraction:
        return parse_quantity(self.requested(resource))


PullPolicy = Literal["Always", "IfNotPresent", "Never"]


class Container(Value):
    """With an image it runs in Docker. With only a command, as a process on the host."""

    name: str
    image: str = ""
    image_pull_policy: PullPolicy | None = None
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    working_dir: str = ""
    ports: tuple[Port, ...] = ()
    env: tuple[EnvVar, ...] = ()
    env_from: tuple[EnvFrom, ...] = ()
    resources: Resources = Resources()
    volume_mounts: tuple[VolumeMount, ...] = ()
    startup_probe: Probe | None = None
    readiness_probe: Probe | None = None
    liveness_probe: Probe | None = None
    lifecycle: Lifecycle | None = None
    security_context: SecurityContext | None = None
    restart_policy: Literal["Always"] | None = None

    @property
    def is_sidecar(self) -> bool:
        """An init container that keeps running beside the others."""
        return self.restart_policy == "Always"


Driver = Literal["process", "docker"]


class PodSpec(Value):
    containers: tuple[Container, ...]
    init_containers: tuple[Container, ...] = ()
    volumes: tuple[Volume, ...] = ()
    restart_policy: Literal["Always", "OnFailure", "OnReboot", "Never"] = "Always"
    """OnReboot is how a virtual machine behaves: it outlives a reboot, but not a crash."""
    termination_grace_period_seconds: int = 30
    node_name: str = ""
    node_selector: Labels = {}
    image_pull_secrets: tuple[NameRef, ...] = ()
    security_context: PodSecurityContext | None = None
    hostname: str = ""
    """Its containers' host name, if that is not the pod's name."""
    subdomain: str = ""
    """A headless Service, under which other pods reach it as HOSTNAME.SUBDOMAIN."""
    service_account_name: str = ""
    """Kept only if a variable asks for it, as it has no other effect."""

    @property
    def all_containers(self) -> tuple[Container, ...]:
        return (*self.init_containers, *self.containers)

    @property
    def sidecars(self) -> tuple[Container, ...]:
        return tuple(container for container in self.init_containers if container.is_sidecar)

    @property
    def enforced_cpu_limit(self) -> float:
        """The cores at which the pod is throttled, and which it never reports more than."""
        if self.driver != "docker":
            return inf
        limits = [container.resources.limits.get("cpu") for container in self.long_running]
        return sum(float(parse_quantity(limit)) if limit else inf for limit in limits)

    @property
    def long_running(self) -> tuple[Container, ...]:
        """The containers that run together once the pod is initialized: its own, then sidecars."""
        return self.containers + self.sidecars if self.init_containers else self.containers

    @property
    def driver(self) -> Driver:
        """A pod's containers all have an image, or none has."""
        return "docker" if self.containers[0].image else "process"

    @property
    def writes_to_host(self) -> bool:
        """Whether it writes to a hostPath, so that a replacement must run on the same host."""
        return bool(self.volumes and self.written_paths)

    @property
    def writes_data(self) -> bool:
        """Whether it writes to something that outlives it."""
        return bool(self.volumes and (self.written_paths or self.written_claims))

    @property
    def written_paths(self) -> set[str]:
        paths = (volume.host_path for volume in self._writable_volumes)
        return {each.path for each in paths if each and each.type != "Socket"}

    @property
    def written_claims(self) -> set[str]:
        claims = (volume.persistent_volume_claim for volume in self._writable_volumes)
        return {each.claim_name for each in claims if each and not each.read_only}

    @property
    def claim_names(self) -> list[str]:
        return [each.claim_name for v in self.volumes if (each := v.persistent_volume_claim)]

    @property
    def _writable_volumes(self) -> list[Volume]:
        mounts = (mount for each in self.all_containers for mount in each.volume_mounts)
        names = {mount.name for mount in mounts if not mount.read_only}
        return [volume for volume in self.volumes if volume.name in names]

    @property
    def has_only_its_own_port(self) -> bool:
        """A process that declares no port listens on $PORT, and any port number maps to that."""
        return self.driver == "process" and not any(c.ports for c in self.long_running)

    def serves_on(self, port: int | str) -> bool:
        declared = {p.container_port for c in self.long_running for p in c.ports}
        return self.has_only_its_own_port or self.port_number(port) in declared

    def port_number(self, port: int | str) -> int | None:
        """A port that is given by its number or by its name."""
        named = (p.container_port for c in self.long_running for p in c.ports if p.name == port)
        return port if isinstance(port, int) else next(named, None)

    def request(self, resource: str) -> Fraction:
        """The most that it needs at once. An init container runs beside the sidecars before it."""
        running, peak = Fraction(), Fraction()
        for container in self.init_containers:
            peak = max(peak, running + container.resources.request(resource))
            if container.is_sidecar:
                running += container.resources.request(resource)
        return max(peak, sum((c.resources.request(resource) for c in self.containers), running))


def allowance(containers: Iterable[Container], resource: str) -> float:
    """What counts as 100%, as on a virtual machine: the limit, else the request, else one."""
    given = (container.resources for container in containers)
    limits = (each.limits.get(resource) or each.requests.get(resource) or "0" for each in given)
    return float(sum(map(parse_quantity, limits))) or 1


class PodMetadata(Value):
    labels: Labels = {}
    annotations: Labels = {}


class PodTemplate(Value):
    spec: PodSpec
    metadata: PodMetadata = PodMetadata()
    pins: Pins | None = None
    """Set if its workload is pinned. No manifest can set it."""


class TemplateSpec(Spec):
    """The whole spec of a Pod, a MachineImage or a LaunchConfiguration."""

    template: PodTemplate
