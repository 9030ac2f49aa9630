"""Allocating a host port to each route."""

import os
import random
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from tidelog.services.router.haproxy.config import NO_PORT, Bind
from tidelog.services.router.routes import Route
from tidelog.shared.config import IngressConfig, RouterConfig
from tidelog.shared.model.base import Ref
from tidelog.shared.model.network.service import Listener
from tidelog.shared.ports import check_free

_LOOPBACK = "127.0.0.1"
_ALL_ADDRESSES = "0.0.0.0"  # noqa: S104 - for the types of Service that ask for it
# Outside the ranges of pods' ports, the usual nodePorts, and ephemeral ports.
_AUTOMATIC_PORTS = range(10_000, 20_000)
_CAP_NET_BIND_SERVICE = 1 << 10
STARTED_WITHOUT_THE_RIGHT = (
    "HAProxy was started without CAP_NET_BIND_SERVICE. "
    "Restart it once, with `tidelog down` and `systemctl restart tidelog`"
)
_IS_ROOT = os.geteuid() == 0


class PortAllocator:
    """One round of allocation. Ports are tested first, as one failed bind fails a whole reload."""

    def __init__(
        self,
        config: RouterConfig,
        bound: Mapping[str, Bind],
        ingress: Collection[int] = (),
        haproxy: int | None = None,
    ) -> None:
        """`bound` is what the running HAProxy, whose pid is `haproxy`, listens on, by route.

        `ingress` has the ports on which Ingresses are served.
        """
        self._config = config
        self._bound = bound
        self._ingress = ingress
        self._haproxy = haproxy
        self._bound_ports = {bind.port for bind in bound.values()}
        self._allocated: dict[int, Ref] = {}

    def choose(self, routes: Sequence[Route]) -> dict[str, tuple[Listener, Bind]]:
        """A route keeps the port that it has. Routes that need a specific port choose next."""

        def priority(route: Route) -> tuple[bool, ...]:
            requested, bound = route.listener, self._bound.get(route.name)
            has_it = bound and bound.port == self._required(route)
            return not has_it, requested.kept is None, requested.node_port is None

        return {route.name: self._place(route) for route in sorted(routes, key=priority)}

    def _required(self, route: Route) -> int | None:
        requested, published = route.listener, self._config.published
        if requested.node_port and not self._config.local_only:
            return requested.node_port
        # The last router may have died before it could record what it had chosen.
        previous = requested.kept
        if not previous and (bound := self._bound.get(route.name)):
            previous = bound.port
        if previous and (not published or previous in published):
            return previous
        return None

    def _place(self, route: Route) -> tuple[Listener, Bind]:
        requested, published = route.listener, self._config.published
        public = route.public and not self._config.local_only
        host = _ALL_ADDRESSES if public or published else _LOOPBACK
        if port := self._required(route):
            if conflict := self._conflict(Bind(host, port)):
                if requested.kept:
                    self._allocated.setdefault(port, route.service)
                return replace(requested, problem=f"cannot bind {host}:{port}: {conflict}"), NO_PORT
        else:
            free = (p for p in self._choices(route) if not self._conflict(Bind(host, p)))
            if (port := next(free, None)) is None:
                return replace(requested, problem=f"no port is free in {self._range()}"), NO_PORT
        self._allocated[port] = route.service
        if self._config.local_only:
            internal = f"{_LOOPBACK}:{port}"
            return replace(requested, kept=port, internal_address=internal), Bind(host, port)
        reached_at, problem = self._config.address if public else _LOOPBACK, ""
        if published and port in published:
            reached_at = _LOOPBACK
            requested = replace(requested, internal_address=f"{self._config.address}:{port}")
        elif published:
            reached_at = self._config.address
            problem = f"only other containers can reach it, as it is outside {self._range()}"
        listener = replace(requested, kept=port, address=f"{reached_at}:{port}", problem=problem)
        return listener, Bind(host, port)

    def _choices(self, route: Route) -> Iterator[int]:
        config, preferred = self._config, route.listener.port
        published = config.published
        # A Service keeps its port, so it must not take one that an Ingress is likely to want. The
        # systemd unit's right to bind ports 80 and 443 is meant for Ingresses.
        reserved = preferred in config.ingress.ports.values() and (
            self._ingress or config.ingress != IngressConfig() or not (route.public or _IS_ROOT)
        )
        picks_another = config.local_only or reserved or route.random_port
        if not picks_another and (not published or preferred in published):
            yield preferred
        yield from published or random.sample(_AUTOMATIC_PORTS, 200)

    def _range(self) -> str:
        ports = self._config.published or _AUTOMATIC_PORTS
        setting = " (TIDELOG_SERVICE_PORTS)" if self._config.published else ""
        return f"{ports[0]}-{ports[-1]}{setting}"

    def _conflict(self, bind: Bind) -> str:
        if other := self._allocated.get(bind.port):
            return f"{other} of the namespace {other.namespace} has that port"
        if bind.port in self._ingress:
            return "Ingresses are served on that port"
        if bind.port in self._bound_ports:
            return ""
        try:
            check_free(*bind)
        except OSError as error:
            return os.strerror(error.errno or 0).lower()
        lacks = self._haproxy and lacks_the_right(self._haproxy, bind.port)
        return STARTED_WITHOUT_THE_RIGHT if lacks else ""


def lacks_the_right(pid: int, port: int) -> bool:
    """HAProxy outlives the router, so it may predate the unit that gave the router its right."""
    with suppress(OSError):
        first_free = int(Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").read_text())
        found = re.search(r"CapPrm:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())
        return port < first_free and bool(found and not int(found[1], 16) & _CAP_NET_BIND_SERVICE)
    return False
