"""Which of the host's ports each route listens on."""

import os
import random
import socket
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from tidelog.services.router.haproxy.config import Bind
from tidelog.services.router.routes import Route
from tidelog.shared.config import RouterConfig
from tidelog.shared.model.base import Ref
from tidelog.shared.model.network.service import Listener

_LOOPBACK = "127.0.0.1"
_EVERYWHERE = "0.0.0.0"  # noqa: S104 - for the types of Service that ask for it
# No pod's port, no usual nodePort, and none that the system lends to outgoing connections.
_SPARE = range(10_000, 20_000)


class Ports:
    """One round of choosing. HAProxy would fail whole on a port that it cannot bind."""

    def __init__(self, config: RouterConfig, held: Mapping[str, Bind]) -> None:
        """`held` is what the running HAProxy listens on, by route."""
        self._config = config
        self._held = held
        self._held_ports = {bind.port for bind in held.values()}
        self._given: dict[int, Ref] = {}

    def choose(self, routes: Sequence[Route]) -> dict[str, tuple[Listener, Bind | None]]:
        """Whoever has a port keeps it. Then come those that need a certain one."""

        def claim(route: Route) -> tuple[bool, ...]:
            asked, held = route.listener, self._held.get(route.name)
            has_it = held and held.port == self._required(route)
            return not has_it, asked.kept is None, asked.node_port is None

        return {route.name: self._place(route) for route in sorted(routes, key=claim)}

    def _required(self, route: Route) -> int | None:
        asked, published = route.listener, self._config.published
        if asked.node_port:
            return asked.node_port
        # The last router may have died before it could record what it had chosen.
        held = self._held.get(route.name)
        had = asked.kept or (held and held.port)
        return had if had and (not published or had in published) else None

    def _place(self, route: Route) -> tuple[Listener, Bind | None]:
        asked, published = route.listener, self._config.published
        host = _EVERYWHERE if route.public or published else _LOOPBACK
        if port := self._required(route):
            if obstacle := self._obstacle(Bind(host, port)):
                if asked.kept:
                    self._given.setdefault(port, route.service)
                return replace(asked, problem=f"cannot bind {host}:{port}: {obstacle}"), None
        else:
            free = (p for p in self._choices(asked.port) if not self._obstacle(Bind(host, p)))
            if (port := next(free, None)) is None:
                return replace(asked, problem=f"no port is free in {self._range()}"), None
        self._given[port] = route.service
        reached_at, problem = self._config.address if route.public else _LOOPBACK, ""
        if published and port in published:
            reached_at = _LOOPBACK
        elif published:
            reached_at = self._config.address
            problem = f"only other containers can reach it, as it is outside {self._range()}"
        listener = replace(asked, kept=port, address=f"{reached_at}:{port}", problem=problem)
        return listener, Bind(host, port)

    def _choices(self, preferred: int) -> Iterator[int]:
        published = self._config.published
        if not published or preferred in published:
            yield preferred
        yield from published or random.sample(_SPARE, 200)

    def _range(self) -> str:
        ports = self._config.published or _SPARE
        setting = " (TIDELOG_SERVICE_PORTS)" if self._config.published else ""
        return f"{ports[0]}-{ports[-1]}{setting}"

    def _obstacle(self, bind: Bind) -> str:
        if other := self._given.get(bind.port):
            return f"{other} of the namespace {other.namespace} has that port"
        if bind.port in self._held_ports:
            return ""
        try:
            socket.create_server(bind).close()
        except OSError as error:
            return os.strerror(error.errno or 0).lower()
        return ""
