"""The folder in which one Tidelog keeps everything: its credentials, its log and its pods."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import click
import msgspec
from msgspec.structs import replace

from tidelog.local.home.locks import exclusively, holder
from tidelog.local.home.ports import LOOPBACK
from tidelog.local.home.private_files import write_privately
from tidelog.local.home.profile import (
    DEFAULT_API_PORT,
    DEFAULT_NATS_PORT,
    FORMAT,
    METRICS_USER,
    NATS_USER,
    JoinListener,
    Profile,
    Versioned,
    first_profile,
)
from tidelog.shared.config import AGENT, ROUTER, SERVICE_SOCKETS, SERVICES, AgentConfig

# The processes that `up` starts beside the services.
NATS = "nats"
SUPERVISOR = "supervisor"
# The processes that the router starts once there is a Service.
HAPROXY = "haproxy"
HAPROXY_SUPERVISOR = "haproxy-supervisor"

_PROFILE = "home.json"
_RUN = "run"
_NEW_PROFILE = (
    "Without it, `tidelog down --keep-pods` and `tidelog up` make new credentials, and the log "
    "stays. On a joined host or a cluster's node, see docs/failures.md first."
)


def home_path() -> Path:
    data = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    return Path(os.environ.get("TIDELOG_HOME") or f"{data}/tidelog").expanduser().resolve()


class NoHome(click.ClickException):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path / _PROFILE} is missing. {_NEW_PROFILE}"
            if (path / _RUN).is_dir()
            else f"Tidelog has never been started in {path}. Run `tidelog up --detach`, "
            "or set TIDELOG_API_URL and TIDELOG_TOKEN to drive one that runs elsewhere."
        )


class _NewerFormat(click.ClickException):
    pass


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
            found = msgspec.json.decode(data, type=Versioned).format
            if found > FORMAT:
                raise _NewerFormat(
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
                f"{file}: {error}. Correct it, or delete it. {_NEW_PROFILE}"
            ) from error

    @classmethod
    def open_to_stop(cls) -> Self:
        """Open the home even without a readable profile. Locks and pods' records find what runs."""
        try:
            return cls.open()
        except click.ClickException as error:
            path = home_path()
            if isinstance(error, _NewerFormat) or not os.access(path / _RUN, os.W_OK):
                raise
            click.echo(f"Warning: {error.message}", err=True)
            return cls(path, first_profile(DEFAULT_NATS_PORT, DEFAULT_API_PORT))

    @classmethod
    def prepare(
        cls, path: Path | None = None, *, nats_port: int | None = None, api_port: int | None = None
    ) -> Self:
        """Open the home, or make it. Given ports are saved, unless it is running."""
        path = (path or home_path()).resolve()
        try:
            path.mkdir(parents=True, exist_ok=True, mode=0o700)
            with exclusively(path):
                # Restrict only an empty folder: one with other files may be shared on purpose.
                if not any(path.iterdir()):
                    path.chmod(0o700)
                if not (path / _PROFILE).exists():
                    fresh = cls(path, first_profile(nats_port, api_port))
                    if fresh.pid(SUPERVISOR):
                        raise NoHome(path)
                    fresh.save()
                home = cls.open(path)
                for directory in (
                    home.nats_directory,
                    home.agent_directory,
                    home.router_directory,
                    home.router_directory / SERVICE_SOCKETS,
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
        return self.path / _RUN

    @property
    def certificate_file(self) -> Path:
        """NATS's certificate and key share a file, so that they are replaced together."""
        return self.path / "server.pem"

    @property
    def authority_file(self) -> Path:
        return self.path / "authority.pem"

    @property
    def nats_version_file(self) -> Path:
        """On a cluster's node, the version of nats-server that it runs."""
        return self.path / "nats-version"

    @property
    def log_file(self) -> Path:
        return self.path / "tidelog.log"

    def position_file(self, nats_url: str) -> Path | None:
        """Where the log's position is kept. None if the NATS at that URL is not this home's."""
        return self.path / "log-position" if self.profile.nats_password in nats_url else None

    @property
    def services(self) -> tuple[str, ...]:
        if not self.profile.first_host:
            return SERVICES
        return (AGENT, ROUTER)

    @property
    def agent(self) -> AgentConfig:
        own, first = self.profile, self.profile.first_host
        machine = first.machine if first else ""
        return AgentConfig(
            own.host, self.agent_directory, own.address, own.zone, own.labels, machine
        )

    @property
    def join_listener(self) -> JoinListener | None:
        """The listener for joining hosts. None while this host has only a loopback address."""
        return None if self.profile.address == LOOPBACK else self.profile.join_listener

    @property
    def authority(self) -> str | None:
        """On a joined host, the CA certificate that verifies the first host."""
        return self.profile.first_host.authority if self.profile.first_host else None

    def as_first_host(self) -> Self:
        """Return this home, or fail if it belongs to a joined host."""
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

    def with_credentials(self, nats_url: str | None) -> str:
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
        """The pid of a service, NATS or the supervisor, if `up` started it and it is alive."""
        return holder(self.lock(name))

    def save(self) -> None:
        data = msgspec.json.format(msgspec.json.encode(self.profile))
        write_privately(self.path / _PROFILE, data + b"\n")


def _unusable(path: Path, error: OSError) -> click.ClickException:
    return click.ClickException(
        f"{path} cannot be Tidelog's home: {error.strerror}. Set TIDELOG_HOME to a folder of yours."
    )
