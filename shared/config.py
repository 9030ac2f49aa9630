"""How one process is set up. Whatever affects decisions is a Settings resource instead."""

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
GATEWAY = "gateway"
SERVICES = (REGISTRY, METRICS, ALARMS, POLICY, ROLLOUT_CONTROLLER, GROUP_MANAGER, AGENT, GATEWAY)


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


@dataclass(frozen=True)
class GatewayConfig:
    port: int
    token: str = field(repr=False)
    metrics_token: str = field(repr=False)
    """It can only publish metrics."""
    listen: str = "127.0.0.1"
    local_host: str | None = None
    """The host whose agent `status` calls simply "agent"."""
