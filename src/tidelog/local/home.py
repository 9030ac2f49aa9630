"""The folder in which one Tidelog keeps everything: its credentials, its log and its pods."""

import os
import re
import secrets
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import click
import msgspec
from msgspec.structs import replace

from tidelog.local.locks import exclusively, holder
from tidelog.local.ports import LOOPBACK, endpoint, pick_port
from tidelog.shared.config import AGENT, ROUTER, SERVICES, AgentConfig, Https

FORMAT = 1
DEFAULT_NATS_PORT = 4222
DEFAULT_API_PORT = 7420
DEFAULT_JOIN_PORT = 7421
DEFAULT_PEER_PORT = 7422
NATS_USER = "tidelog"
AGENT_USER = "agent"
METRICS_USER = "metrics"

# The processes that `up` starts beside the services.
NATS = "nats"
SUPERVISOR = "supervisor"
# And those that the router starts, once there is a Service.
HAPROXY = "haproxy"
HAPROXY_SUPERVISOR = "haproxy-supervisor"

_PROFILE = "home.json"
_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
HOST_NAME = rf"^(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*\Z"

_Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]
_PASSWORD = r"^[-_A-Za-z0-9]+\Z"  # noqa: S105
Credential = Annotated[str, msgspec.Meta(pattern=_PASSWORD)]
"""It needs no quoting in a URL or a header."""


class Door(msgspec.Struct, frozen=True):
    """Where further hosts come in."""

    port: _Port
    password: Credential


class Cluster(msgspec.Struct, frozen=True):
    """The nodes that keep one log between them."""

    nodes: dict[Annotated[str, msgspec.Meta(pattern=HOST_NAME)], str]
    """The address of each, by its name."""
    port: _Port
    """Where they reach each other."""


class FirstHost(msgspec.Struct, frozen=True):
    """How a further host reaches the first, and is known to it."""

    address: str
    port: _Port
    password: Credential
    authority: str
    """The only certificate that it trusts, in PEM."""
    machine: str
    """Tells this machine from another that is given the same name."""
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


class _Versioned(msgspec.Struct, frozen=True):
    format: int


class Profile(_Versioned, frozen=True, omit_defaults=True):
    """What is settled at first start, and what `up` and `join` have been told since."""

    host: Annotated[str, msgspec.Meta(pattern=HOST_NAME)]
    """Kept, since a machine's own name changes with its network, or its container."""
    nats_port: _Port
    api_port: _Port
    nats_password: Credential
    token: Credential
    metrics_token: Credential
    address: str = LOOPBACK
    zone: str | None = None
    labels: dict[str, str] = {}
    door: Door | None = None
    first_host: FirstHost | None = None
    """Set on a further host, which has no use for the ports and credentials above."""
    router: bool = False
    """Whether a further host runs one."""
    cluster: Cluster | None = None
    https: Https | None = None

    def placed(self, address: str | None, zone: str | None, labels: dict[str, str] | None) -> Self:
        """What is None stays as it is, and what is empty is taken away."""
        if self.cluster and address not in (None, self.address):
            raise click.ClickException(
                f"This is {self.host} of a cluster, whose other nodes know it as {self.address}. "
                "A node's address cannot change."
            )
        return replace(
            self,
            address=address or self.address,
            zone=self.zone if zone is None else zone or None,
            labels=self.labels if labels is None else labels,
        )

    def with_door(self, port: int | None) -> Self:
        """The first host gets one along with its address, and keeps it from then on."""
        if self.first_host or (self.address == LOOPBACK and not port):
            return self
        if self.cluster and self.door and port not in (None, self.door.port):
            raise click.ClickException(f"Every node of this cluster has port {self.door.port}.")
        door = self.door or Door(port or pick_port(DEFAULT_JOIN_PORT), secrets.token_hex(24))
        return replace(self, door=replace(door, port=port or door.port))


def home_path() -> Path:
    data = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    return Path(os.environ.get("TIDELOG_HOME") or f"{data}/tidelog").expanduser().resolve()


class NoHome(click.ClickException):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"Tidelog has never been started in {path}. Run `tidelog up --detach`, "
            "or set TIDELOG_API_URL and TIDELOG_TOKEN to drive one that runs elsewhere."
        )


@dataclass(frozen=True, repr=False)
class Home:
    path: Path
    profile: Profile

    @classmethod
    def open(cls, path: Path | None = None) -> Self:
        path = (path or home_path()).resolve()
        file = path / _PROFILE
        try:
            data = file.read_bytes()
            found = msgspec.json.decode(data, type=_Versioned).format
            if found > FORMAT:
                raise click.ClickException(
                    f"{file} is in format {found}, and this Tidelog reads up to format {FORMAT}. "
                    "Upgrade Tidelog."
                )
            return cls(path, msgspec.json.decode(data, type=Profile))
        except FileNotFoundError:
            raise NoHome(path) from None
        except OSError as error:
            raise _unusable(path, error) from error
        except (msgspec.DecodeError, UnicodeError) as error:
            raise click.ClickException(
                f"{file}: {error}. Correct it, or delete it to get new credentials; the log stays."
            ) from error

    @classmethod
    def prepare(
        cls, path: Path | None = None, *, nats_port: int | None = None, api_port: int | None = None
    ) -> Self:
        """Open the home, or make it. A port that is given is kept, unless the home is up."""
        path = (path or home_path()).resolve()
        try:
            path.mkdir(parents=True, exist_ok=True, mode=0o700)
            with exclusively(path):
                # A folder that holds other things may be shared, and is not ours to close.
                if not any(path.iterdir()):
                    path.chmod(0o700)
                if not (path / _PROFILE).exists():
                    cls(path, _first_profile(nats_port, api_port)).save()
                home = cls.open(path)
                for directory in (
                    home.nats_directory,
                    home.agent_directory,
                    home.router_directory,
                    home.run_directory,
                ):
                    directory.mkdir(exist_ok=True, mode=0o700)
                old = home.profile
                new = replace(
                    old, nats_port=nats_port or old.nats_port, api_port=api_port or old.api_port
                )
                if new != old and not home.pid(SUPERVISOR):
                    home = cls(path, new)
                    home.save()
                return home
        except OSError as error:
            raise _unusable(path, error) from error

    @property
    def nats_directory(self) -> Path:
        return self.path / "nats"

    @property
    def streams_directory(self) -> Path:
        return self.nats_directory / "jetstream/TIDELOG/streams"

    @property
    def agent_directory(self) -> Path:
        return self.path / "agent"

    @property
    def router_directory(self) -> Path:
        return self.path / "router"

    @property
    def run_directory(self) -> Path:
        return self.path / "run"

    @property
    def certificate_file(self) -> Path:
        """NATS's certificate and key share a file, so that they are replaced together."""
        return self.path / "server.pem"

    @property
    def authority_file(self) -> Path:
        return self.path / "authority.pem"

    @property
    def log_file(self) -> Path:
        return self.path / "tidelog.log"

    @property
    def services(self) -> tuple[str, ...]:
        if not self.profile.first_host:
            return SERVICES
        return (AGENT, ROUTER) if self.profile.router else (AGENT,)

    @property
    def agent(self) -> AgentConfig:
        own, first = self.profile, self.profile.first_host
        machine = first.machine if first else ""
        return AgentConfig(
            own.host, self.agent_directory, own.address, own.zone, own.labels, machine
        )

    @property
    def door(self) -> Door | None:
        """It is open only while the host has an address."""
        return None if self.profile.address == LOOPBACK else self.profile.door

    @property
    def authority(self) -> str | None:
        """What a further host trusts."""
        return self.profile.first_host.authority if self.profile.first_host else None

    def as_first_host(self) -> Self:
        if first := self.profile.first_host:
            raise click.ClickException(
                f"This host runs only an agent. Run that on the first host, {first.address}."
            )
        return self

    @property
    def nats_url(self) -> str:
        profile = self.profile
        if profile.first_host:
            return profile.first_host.url
        return f"nats://{NATS_USER}:{profile.nats_password}@{LOOPBACK}:{profile.nats_port}"

    @property
    def metrics_url(self) -> str:
        profile = self.profile
        return f"nats://{METRICS_USER}:{profile.metrics_token}@{LOOPBACK}:{profile.nats_port}"

    @property
    def api_url(self) -> str:
        return f"http://{LOOPBACK}:{self.profile.api_port}"

    def signed_in(self, nats_url: str | None) -> str:
        """A NATS URL, with this home's credential if it has none. With no URL, the home's own."""
        if not nats_url:
            return self.nats_url
        user = f"://{NATS_USER}:{self.profile.nats_password}@"
        return ",".join(u if "@" in u else u.replace("://", user, 1) for u in nats_url.split(","))

    def environment(self) -> dict[str, str]:
        return {
            "TIDELOG_NATS_URL": self.nats_url,
            "TIDELOG_METRICS_URL": self.metrics_url,
            "TIDELOG_API_URL": self.api_url,
            "TIDELOG_TOKEN": self.profile.token,
        }

    def lock(self, name: str) -> Path:
        return self.run_directory / f"{name}.lock"

    def pid(self, name: str) -> int | None:
        """Of a service, NATS or the supervisor, if `up` started it and it is alive."""
        return holder(self.lock(name))

    def save(self) -> None:
        data = msgspec.json.format(msgspec.json.encode(self.profile))
        write_privately(self.path / _PROFILE, data + b"\n")


def open_privately(path: str, flags: int) -> int:
    """An opener, for files that only their owner may read."""
    return os.open(path, flags, 0o600)


def write_privately(path: Path, data: bytes) -> None:
    """A reader, or a crash, sees all of the old file or all of the new."""
    draft = path.with_name(f"{path.name}.new")
    with open(draft, "wb", opener=open_privately) as file:
        file.write(data)
        file.flush()
        os.fsync(file)
    draft.replace(path)


def host_name(machine: str) -> str:
    """A DNS label that is as close as can be to a machine's own name."""
    label = re.sub(r"[^a-z0-9]+", "-", machine.lower().partition(".")[0])
    return label[:63].strip("-") or "local"


def _first_profile(nats_port: int | None, api_port: int | None) -> Profile:
    return Profile(
        format=FORMAT,
        host=host_name(socket.gethostname()),
        nats_port=nats_port or pick_port(DEFAULT_NATS_PORT),
        api_port=api_port or pick_port(DEFAULT_API_PORT),
        nats_password=secrets.token_hex(24),
        token=secrets.token_hex(24),
        metrics_token=secrets.token_hex(24),
    )


def _unusable(path: Path, error: OSError) -> click.ClickException:
    return click.ClickException(
        f"{path} cannot be Tidelog's home: {error.strerror}. Set TIDELOG_HOME to a folder of yours."
    )
