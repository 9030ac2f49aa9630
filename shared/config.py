"""How one process is set up. Whatever affects decisions is a Settings resource instead."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tidelog.shared.model.base import Labels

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

# In the router's folder, where HAProxy runs.
GRACE_SECONDS = 5.0
"""What a service has between TERM and KILL."""

HAPROXY_CONFIGURATION = "haproxy.cfg"
HAPROXY_MASTER_SOCKET = "master.sock"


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
    """Made by `join`, to tell this machine from another that is given the same name."""


@dataclass(frozen=True)
class RouterConfig:
    host: str
    directory: Path
    """Where it keeps HAProxy's configuration and sockets."""
    find_haproxy: Callable[[], Path]
    """It may take long, and raises OSError with what to install."""
    start_haproxy: Callable[[], None] | None
    """None where HAProxy has a container of its own."""
    address: str = "127.0.0.1"
    """Where a Service that is not on loopback is reached."""
    published: range | None = None
    """The ports that HAProxy's container publishes, if it has one."""


@dataclass(frozen=True)
class Https:
    address: str
    port: int
    certificate: str
    """The name of a file, as is the key."""
    key: str


@dataclass(frozen=True)
class GatewayConfig:
    port: int
    token: str = field(repr=False)
    metrics_token: str = field(repr=False)
    """It can only publish metrics."""
    listen: str = "127.0.0.1"
    local_host: str | None = None
    """The host whose agent `status` calls simply "agent"."""
    https: Https | None = None
    """Where it listens as well."""
