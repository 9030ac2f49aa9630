"""A container's probes and lifecycle hooks."""

from typing import Literal

from tidelog.shared.model.base import Value

IMAGE_HEALTHCHECK = ("HEALTHCHECK",)
"""The command of an exec probe that runs the image's own health check."""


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
