"""The environment variables by which a pod finds its namespace's Services, as in Kubernetes."""

import asyncio
import re
from contextlib import suppress

from tidelog.shared.backend import subjects
from tidelog.shared.model.base import Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.world import World

_LISTEN_SECONDS = 10
_POLL_SECONDS = 0.02


class ServiceVariables:
    def __init__(self, world: World) -> None:
        self._world = world
        self._waited_for: set[Uid] = set()

    async def of(self, pod: Pod) -> dict[str, str]:
        """A Service that was applied with a process pod has no address yet, so wait for that."""
        if pod.template.spec.driver == "process" and self._not_listening(pod):
            with suppress(TimeoutError):
                async with asyncio.timeout(_LISTEN_SECONDS):
                    while self._not_listening(pod):  # noqa: ASYNC110 - brief, and rare
                        await asyncio.sleep(_POLL_SECONDS)
            # The router is down, or cannot listen. Do not hold up every pod for that.
            self._waited_for |= self._not_listening(pod)
        return service_variables(self._world, pod)

    def _not_listening(self, pod: Pod) -> set[Uid]:
        if subjects.router(pod.host or "") not in self._world.holders:
            return set()
        return {
            service.uid
            for service in _services(self._world, pod)
            if service.uid not in self._waited_for
            and not all(service.local_address(pod.host or "", p.port) for p in service.spec.ports)
        }


def service_variables(world: World, pod: Pod) -> dict[str, str]:
    """A Docker pod gets each Service's name and ports, and a process those of its host's router."""
    variables = {}
    for service in _services(world, pod):
        prefix = f"{_upper(service.name)}_SERVICE"
        for index, port in enumerate(service.spec.ports):
            address: str | None = f"{service.name}:{port.port}"
            if pod.template.spec.driver == "process":
                address = service.local_address(pod.host or "", port.port)
            if address is None:
                continue
            host, _, number = address.rpartition(":")
            variables[f"{prefix}_HOST"] = host
            if index == 0:
                variables[f"{prefix}_PORT"] = number
            if port.name:
                variables[f"{prefix}_PORT_{_upper(port.name)}"] = number
    return variables


def _services(world: World, pod: Pod) -> list[Service]:
    return [s for s in world.all(Service) if s.namespace == pod.namespace and s.spec.ports]


def _upper(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", name.upper())
