"""What a pod runs: the part of Kubernetes' pod template that Tidelog supports."""

from collections.abc import Iterable
from fractions import Fraction
from math import inf
from typing import Literal

from msgspec import field

from tidelog.shared.model.base import Labels, Spec, Value
from tidelog.shared.model.common.quantity import parse_quantity
from tidelog.shared.model.compute.pins import Pins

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
IMAGE_HEALTHCHECK = ("HEALTHCHECK",)
"""The command of an exec probe that runs the image's own health check."""


class Port(Value):
    container_port: int
    name: str = ""
    protocol: Literal["TCP", "UDP"] = "TCP"


class NameRef(Value):
    name: str
    optional: bool = False


class KeyRef(Value):
    name: str
    key: str
    optional: bool = False


class FieldRef(Value):
    field_path: str


class ResourceFieldRef(Value):
    resource: str
    """Such as `limits.memory`."""
    container_name: str = ""
    divisor: str = "1"


class EnvSource(Value):
    config_map_key_ref: KeyRef | None = None
    secret_key_ref: KeyRef | None = None
    field_ref: FieldRef | None = None
    resource_field_ref: ResourceFieldRef | None = None


class EnvVar(Value):
    name: str
    value: str = ""
    value_from: EnvSource | None = None


class EnvFrom(Value):
    prefix: str = ""
    config_map_ref: NameRef | None = None
    secret_ref: NameRef | None = None


class Exec(Value):
    command: tuple[str, ...]


class Header(Value):
    name: str
    value: str


class HttpGet(Value):
    port: int | str
    path: str = "/"
    scheme: Literal["HTTP", "HTTPS"] = "HTTP"
    http_headers: tuple[Header, ...] = ()
    host: str = ""
    """Empty for the pod itself."""


class TcpSocket(Value):
    port: int | str
    host: str = ""


class Grpc(Value):
    port: int
    service: str = ""

    @property
    def host(self) -> str:
        """It always goes to the pod itself."""
        return ""


class Sleep(Value):
    seconds: int


class Probe(Value):
    exec: Exec | None = None
    http_get: HttpGet | None = None
    tcp_socket: TcpSocket | None = None
    initial_delay_seconds: int = 0
    period_seconds: int = 10
    timeout_seconds: int = 1
    success_threshold: int = 1
    failure_threshold: int = 3
    termination_grace_period_seconds: int | None = None
    grpc: Grpc | None = None

    @property
    def endpoint(self) -> HttpGet | TcpSocket | Grpc | None:
        """What it connects to."""
        return self.http_get or self.tcp_socket or self.grpc


class Hook(Value):
    exec: Exec | None = None
    http_get: HttpGet | None = None
    sleep: Sleep | None = None


class Lifecycle(Value):
    pre_stop: Hook | None = None


class Resources(Value):
    """Quantities of `cpu` and `memory`."""

    requests: dict[str, str] = {}
    limits: dict[str, str] = {}

    def requested(self, resource: str) -> str:
        """As in Kubernetes, a limit stands in for a missing request."""
        return self.requests.get(resource) or self.limits.get(resource) or "0"

    def request(self, resource: str) -> Fraction:
        return parse_quantity(self.requested(resource))


class VolumeMount(Value):
    name: str
    mount_path: str
    sub_path: str = ""
    read_only: bool = False


class KeyToPath(Value):
    key: str
    path: str
    mode: int | None = None


class EmptyDir(Value):
    pass


class ConfigMapVolume(Value):
    name: str
    items: tuple[KeyToPath, ...] = ()
    default_mode: int | None = None
    optional: bool = False


class SecretVolume(Value):
    secret_name: str
    items: tuple[KeyToPath, ...] = ()
    default_mode: int | None = None
    optional: bool = False


class DownwardFile(Value):
    path: str
    field_ref: FieldRef | None = None
    resource_field_ref: ResourceFieldRef | None = None
    mode: int | None = None


class DownwardProjection(Value):
    items: tuple[DownwardFile, ...] = ()


class DownwardVolume(DownwardProjection):
    default_mode: int | None = None


class KeysProjection(Value):
    """Of a ConfigMap or a Secret. With no items, every key is a file."""

    name: str
    items: tuple[KeyToPath, ...] = ()
    optional: bool = False


class Projection(Value):
    config_map: KeysProjection | None = None
    secret: KeysProjection | None = None
    downward_api: DownwardProjection | None = field(default=None, name="downwardAPI")


class ProjectedVolume(Value):
    sources: tuple[Projection, ...] = ()
    default_mode: int | None = None


class HostPath(Value):
    path: str
    type: Literal[
        "",
        "Directory",
        "DirectoryOrCreate",
        "File",
        "FileOrCreate",
        "Socket",
        "CharDevice",
        "BlockDevice",
    ] = ""


class ClaimVolume(Value):
    claim_name: str
    read_only: bool = False


class Volume(Value):
    name: str
    empty_dir: EmptyDir | None = None
    config_map: ConfigMapVolume | None = None
    secret: SecretVolume | None = None
    host_path: HostPath | None = None
    files: dict[str, bytes] = {}
    """Contents that the template itself holds, by name."""
    persistent_volume_claim: ClaimVolume | None = None
    projected: ProjectedVolume | None = None
    downward_api: DownwardVolume | None = field(default=None, name="downwardAPI")

    @property
    def projection(self) -> ProjectedVolume | None:
        """A configMap, secret or downwardAPI volume is a projected volume with one source."""
        if own := self.config_map:
            keys = KeysProjection(own.name, own.items, own.optional)
            return ProjectedVolume((Projection(config_map=keys),), own.default_mode)
        if secret := self.secret:
            keys = KeysProjection(secret.secret_name, secret.items, secret.optional)
            return ProjectedVolume((Projection(secret=keys),), secret.default_mode)
        if downward := self.downward_api:
            return ProjectedVolume((Projection(downward_api=downward),), downward.default_mode)
        return self.projected


class Capabilities(Value):
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()


class SeccompProfile(Value):
    type: Literal["RuntimeDefault", "Unconfined"]


class Identity(Value):
    """What a pod's and a container's securityContext have in common. The container's wins."""

    run_as_user: int | None = None
    run_as_group: int | None = None
    run_as_non_root: bool | None = None
    seccomp_profile: SeccompProfile | None = None


class SecurityContext(Identity):
    read_only_root_filesystem: bool = False
    allow_privilege_escalation: bool = True
    privileged: bool = False
    capabilities: Capabilities | None = None


class PodSecurityContext(Identity):
    supplemental_groups: tuple[int, ...] = ()
    fs_group: int | None = None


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
        containers = (*self.init_containers, *self.containers)
        names = {m.name for each in containers for m in each.volume_mounts if not m.read_only}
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
