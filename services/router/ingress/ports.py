"""Chooses the Ingress's two ports, and explains any that it had to take instead."""

import errno
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tidelog.services.router.haproxy.config import Bind
from tidelog.services.router.haproxy.ports import STARTED_WITHOUT_THE_RIGHT, lacks_the_right
from tidelog.services.router.ingress.frontend import Port, Ports
from tidelog.services.router.routes import Route
from tidelog.shared.config import RouterConfig
from tidelog.shared.model.network.ingress import IngressStatus
from tidelog.shared.ports import check_free

_LOOPBACK = "127.0.0.1"
_ALL_ADDRESSES = "0.0.0.0"  # noqa: S104
_SPARE_PORTS = {"http": range(18080, 18100), "https": range(18443, 18463)}
"""compose.ingress.yaml publishes the first of each."""
_LOW_PORT_ADVICE = (
    "Run Tidelog under the unit that `tidelog systemd` prints, "
    "or lower net.ipv4.ip_unprivileged_port_start"
)


class Placement(NamedTuple):
    ports: Ports | None
    status: IngressStatus


def place(
    config: RouterConfig, routes: Sequence[Route], bound: Mapping[str, Bind], haproxy: int | None
) -> Placement:
    """`bound` is what the running HAProxy, whose pid is `haproxy`, listens on."""
    if config.published:
        return _place_in_container(config)
    host = config.ingress.address or _LOOPBACK
    own = {bind.port for name, bind in bound.items() if name.startswith("ingress-")}
    taken = {
        port: f"{route.service} of the namespace {route.service.namespace} has it"
        for route in routes
        for port in (route.listener.kept, route.name in bound and bound[route.name].port)
        if port
    }

    def obstacle(port: int) -> str:
        if port in taken:
            return f"{taken[port]}. Give that another nodePort"
        return "" if port in own else _bind_error(Bind(host, port), haproxy)

    ports, problems = [], []
    for scheme, wanted in config.ingress.ports.items():
        port: int | None = wanted
        if why := obstacle(wanted):
            spare = sorted(_SPARE_PORTS[scheme], key=lambda each: each not in own)
            port = next((each for each in spare if not obstacle(each)), None)
            if port is None:
                return Placement(None, IngressStatus(problems=(f"cannot bind {host}: {why}",)))
            problems.append(
                f"{scheme.upper()} is on port {port}, as {host}:{wanted} cannot be bound: {why}, "
                f"or choose a port with `tidelog up --{scheme}-port`"
            )
        assert port
        taken[port] = "HTTP has it"
        ports.append(Port(scheme, Bind(host, port), port))
    shown = config.address if host == _ALL_ADDRESSES else host
    return _placement(Ports(*ports), shown, problems)


def _place_in_container(config: RouterConfig) -> Placement:
    """Docker binds the host's ports, so HAProxy needs no privilege."""
    address = config.ingress.address
    ports = []
    for scheme, wanted in config.ingress.ports.items():
        inner = _SPARE_PORTS[scheme][0]
        ports.append(Port(scheme, Bind(_ALL_ADDRESSES, inner), wanted if address else inner))
    if not address:
        advice = "Add compose.ingress.yaml to publish ports 80 and 443"
        return _placement(Ports(*ports), config.address, [f"only containers reach it. {advice}"])
    return _placement(Ports(*ports), _LOOPBACK if address == _ALL_ADDRESSES else address, [])


def _placement(ports: Ports, host: str, problems: list[str]) -> Placement:
    http, https = (f"{host}:{port.public_port}" for port in ports)
    return Placement(ports, IngressStatus(http, https, tuple(problems)))


def _bind_error(bind: Bind, haproxy: int | None) -> str:
    try:
        check_free(*bind)
    except OSError as error:
        advice = {
            errno.EACCES: _LOW_PORT_ADVICE,
            errno.EADDRINUSE: "Stop the program that has it",
        }.get(error.errno or 0, "Correct --ingress-address")
        return f"{os.strerror(error.errno or 0).lower()}. {advice}"
    return STARTED_WITHOUT_THE_RIGHT if haproxy and lacks_the_right(haproxy, bind.port) else ""
