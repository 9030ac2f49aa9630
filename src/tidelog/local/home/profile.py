"""What `home.json` holds: this host's name, ports and credentials, and what it has joined."""

import re
import secrets
import socket
from typing import Annotated, Self

import click
import msgspec
from msgspec.structs import replace

from tidelog.local.home.ports import LOOPBACK, pick_port
from tidelog.shared.config import Acme, Https, IngressConfig
from tidelog.shared.ports import endpoint

FORMAT = 1
DEFAULT_NATS_PORT = 4222
DEFAULT_API_PORT = 7420
DEFAULT_JOIN_PORT = 7421
DEFAULT_PEER_PORT = 7422
NATS_USER = "tidelog"
AGENT_USER = "agent"
METRICS_USER = "metrics"

_DEFAULT_INGRESS = IngressConfig()
_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
HOST_NAME = rf"^(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*\Z"

_Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]
_PASSWORD = r"^[-_A-Za-z0-9]+\Z"  # noqa: S105
Credential = Annotated[str, msgspec.Meta(pattern=_PASSWORD)]
"""A password or token, limited to characters that need no quoting in a URL or header."""


class JoinListener(msgspec.Struct, frozen=True):
    """The TLS port and password with which other hosts join this one."""

    port: _Port
    password: Credential


class Cluster(msgspec.Struct, frozen=True):
    """The nodes that replicate one log."""

    nodes: dict[Annotated[str, msgspec.Meta(pattern=HOST_NAME)], str]
    """Each node's address, by name."""
    port: _Port
    """The port for traffic between nodes."""


class FirstHost(msgspec.Struct, frozen=True):
    """How a joined host connects and authenticates to the first host."""

    address: str
    port: _Port
    password: Credential
    authority: str
    """The only CA certificate that the joined host trusts, in PEM."""
    machine: str
    """A random id, which detects two machines that use the same host name."""
    others: tuple[str, ...] = ()
    """In a cluster, the other nodes' addresses. Any node will do."""

    @property
    def addresses(self) -> tuple[str, ...]:
        return (self.address, *self.others)

    @property
    def url(self) -> str:
        servers = (endpoint(address, self.port) for address in self.addresses)
        return ",".join(f"wss://{AGENT_USER}:{self.password}@{server}" for server in servers)

    @staticmethod
    def is_password(text: str) -> bool:
        return bool(re.match(_PASSWORD, text))


class Versioned(msgspec.Struct, frozen=True):
    format: int


class Profile(Versioned, frozen=True, omit_defaults=True):
    """The settings chosen at first start, and those given to `up` and `join` since."""

    host: Annotated[str, msgspec.Meta(pattern=HOST_NAME)]
    """Stored, since a machine's hostname can change with its network or container."""
    nats_port: _Port
    api_port: _Port
    nats_password: Credential
    token: Credential
    metrics_token: Credential
    address: str = LOOPBACK
    zone: str | None = None
    labels: dict[str, str] = {}
    join_listener: JoinListener | None = msgspec.field(default=None, name="door")
    first_host: FirstHost | None = None
    """Set only on a joined host, which does not use the ports and credentials above."""
    router: bool = False
    """Whether a joined host's router serves clients, and not only that host's pods."""
    cluster: Cluster | None = None
    https: Https | None = None
    ingress: IngressConfig = _DEFAULT_INGRESS
    acme: Acme | None = None

    def with_location(
        self, address: str | None, zone: str | None, labels: dict[str, str] | None
    ) -> Self:
        """Update the address, zone and labels. None keeps a value, and an empty one clears it."""
        if self.cluster and address not in (None, self.address):
            raise click.ClickException(
                f"This is {self.host} of a cluster, whose other nodes know it as {self.address}. "
                "A node's address cannot change."
            )
        if zone is None:
            zone = self.zone
        if labels is None:
            labels = self.labels
        return replace(self, address=address or self.address, zone=zone or None, labels=labels)

    def with_join_listener(self, port: int | None) -> Self:
        """Add the join listener once a first host has a non-loopback address. It then persists."""
        if self.first_host or (self.address == LOOPBACK and not port):
            return self
        if self.cluster and self.join_listener and port not in (None, self.join_listener.port):
            raise click.ClickException(
                f"Every node of this cluster has port {self.join_listener.port}."
            )
        join_listener = self.join_listener or JoinListener(
            port or pick_port(DEFAULT_JOIN_PORT), secrets.token_hex(24)
        )
        return replace(self, join_listener=replace(join_listener, port=port or join_listener.port))


def host_name(machine: str) -> str:
    """A DNS label that is as close as can be to a machine's own name."""
    label = re.sub(r"[^a-z0-9]+", "-", machine.lower().partition(".")[0])
    return label[:63].strip("-") or "local"


def first_profile(nats_port: int | None, api_port: int | None) -> Profile:
    return Profile(
        format=FORMAT,
        host=host_name(socket.gethostname()),
        nats_port=nats_port or pick_port(DEFAULT_NATS_PORT),
        api_port=api_port or pick_port(DEFAULT_API_PORT),
        nats_password=secrets.token_hex(24),
        token=secrets.token_hex(24),
        metrics_token=secrets.token_hex(24),
    )
