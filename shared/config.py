"""Per-process configuration. Settings that affect decisions are in the Settings resource."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tidelog.shared.model.base import Labels, Uid

REGISTRY = "registry"
METRICS = "metrics"
ALARMS = "alarms"
POLICY = "policy"
ROLLOUT_CONTROLLER = "rollout-controller"
GROUP_MANAGER = "group-manager"
AGENT = "agent"
ROUTER = "router"
GATEWAY = "gateway"
SERVICES = (
    REGISTRY,
    METRICS,
    ALARMS,
    POLICY,
    ROLLOUT_CONTROLLER,
    GROUP_MANAGER,
    AGENT,
    ROUTER,
    GATEWAY,
)

GRACE_SECONDS = 5.0
"""How long a service has to exit between SIGTERM and SIGKILL."""

# Files in the router's folder, which is HAProxy's working directory.
HAPROXY_CONFIGURATION = "haproxy.cfg"
HAPROXY_MASTER_SOCKET = "master.sock"
HAPROXY_HANDOVER_SOCKET = "handover.sock"
SERVICE_SOCKETS = "services"
"""A folder with a socket for each port of each Service, which forwarders mount."""


def service_socket(service: Uid, port: int) -> str:
    return f"{SERVICE_SOCKETS}/{service}-{port}.sock"


@dataclass(frozen=True)
class AgentConfig:
    host: str
    """A DNS name that no other host of this Tidelog has."""
    directory: Path
    """Where it keeps its pods' locks, logs and volumes."""
    address: str = "127.0.0.1"
    """Where its pods listen, and are reached."""
    zone: str | None = None
    labels: Labels = field(default_factory=dict)
    machine: str = ""
    """A random id from `join`, which detects two machines that use the same host name."""
    router: "RouterConfig | None" = None
    """Its host's router. Without one, Docker pods get no names."""


@dataclass(frozen=True)
class Acme:
    """The authority that certificates are ordered from."""

    directory: str
    """Its URL."""
    email: str = ""


@dataclass(frozen=True)
class IngressConfig:
    """Where Ingresses are served. None is the default: loopback, 80 and 443."""

    address: str | None = None
    http_port: int | None = None
    https_port: int | None = None

    @property
    def ports(self) -> dict[str, int]:
        return {"http": self.http_port or 80, "https": self.https_port or 443}

    @property
    def is_public(self) -> bool:
        return self.address is not None and not self.address.startswith("127.")


@dataclass(frozen=True)
class RouterConfig:
    host: str
    directory: Path
    """Where it keeps HAProxy's configuration and sockets."""
    find_haproxy: Callable[[], Path]
    """May download HAProxy, and so be slow. On failure its OSError says what to install."""
    start_haproxy: Callable[[], None] | None
    """None where HAProxy has a container of its own."""
    address: str = "127.0.0.1"
    """The address that clients use for a Service that is not bound to loopback."""
    published: range | None = None
    """The ports that HAProxy's container publishes, if it has one."""
    local_only: bool = False
    """Serve only this host's pods: on loopback, and on ports that no manifest chooses."""
    machine: str = ""
    """As the agent's."""
    ingress: IngressConfig = field(default_factory=IngressConfig)
    acme: Acme | None = None
    """Without it, the router orders no certificate, but still answers other routers' challenges."""


@dataclass(frozen=True)
class Https:
    address: str
    port: int
    certificate: str
    """The path of a PEM file, as is `key`."""
    key: str


@dataclass(frozen=True)
class GatewayConfig:
    port: int
    token: str = field(repr=False)
    metrics_token: str = field(repr=False)
    """A token that is allowed only to publish metrics."""
    listen: str = "127.0.0.1"
    local_host: str | None = None
    """The host whose agent `status` lists as "agent", with no host name."""
    https: Https | None = None
    """An HTTPS listener, in addition to the HTTP one."""
    nats_port: int | None = None
    """Where the home's NATS listens. A `deploy` token may not publish a Service there."""
