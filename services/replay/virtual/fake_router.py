"""The real router's loop and rules, on a fake proxy that carries no requests."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from tidelog.services.router.router import Applied, Router
from tidelog.services.router.routes import Route
from tidelog.services.router.rules import RULES
from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Backend
from tidelog.shared.model.base import Seconds
from tidelog.shared.model.log.host_reports import Link
from tidelog.shared.runtime.runtime import Runtime


class FakeRouter:
    def __init__(self, name: str, backend: Backend) -> None:
        self.name = name
        self.routes: Sequence[Route] = ()
        """Where requests really go. Like HAProxy's, they outlive the router service."""
        self.longest_request: Seconds = 0
        self.ports_in_use: set[int] = set()
        """Those that another program has bound."""
        self.looks_every: Seconds | None = 2
        """How often an idle router checks its proxy. The real one does, as HAProxy can die."""
        self._backend = backend
        self._last_request_ends: dict[Link, Seconds] = {}

    @property
    def links(self) -> set[Link]:
        """Each Service and pod between which new requests may pass."""
        return {
            (route.service.uid, pod)
            for route in self.routes
            for pod in route.stable | (route.canary or {})
        }

    def build(self) -> Runtime:
        return Runtime(
            subjects.router(self.name),
            RULES,
            self._backend,
            lambda runtime: Router(runtime, self.name, self, self.looks_every).run(),
        )

    async def apply(self, routes: Sequence[Route]) -> Applied:
        now, before = asyncio.get_running_loop().time(), self.links
        self.routes = routes
        ends = self._last_request_ends | dict.fromkeys(
            before - self.links, now + self.longest_request
        )
        self._last_request_ends = {link: end for link, end in ends.items() if end > now}
        listeners = [
            replace(route.listener, problem=f"cannot bind {self.name}:{port}")
            if port in self.ports_in_use
            else replace(route.listener, kept=port, address=f"{self.name}:{port}")
            for route in routes
            for port in [route.listener.node_port or route.listener.port]
        ]
        return Applied(listeners, self.links | self._last_request_ends.keys())
