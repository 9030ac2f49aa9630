"""The Docker engine: whether there is one, and how this agent reaches what it publishes."""

import asyncio
import base64
import ipaddress
import json
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import psutil
from aiodocker import Docker, DockerError

AWAY = 900
"""aiodocker's status for an engine that does not answer."""

_CHECK_SECONDS = 5
_FIRST_PATIENCE_SECONDS = 2
_PATIENCE_SECONDS = 20

Json = dict[str, Any]


class Publishing(NamedTuple):
    bind: str
    """Where the engine publishes pods' ports."""
    reach: str
    """What the agent, and so the router, calls that place."""
    local: bool
    """`bind` is one of the agent's own addresses."""
    direct: bool
    """The agent can also connect to containers' own addresses."""


class Engine:
    def __init__(self) -> None:
        self.answers = False
        self._client: Docker | None = None

    @property
    def client(self) -> Docker:
        if self._client is None:
            try:
                self._client = Docker()
            # It asserts that it found a socket.
            except (AssertionError, ValueError, OSError, ImportError, DockerError) as error:
                raise DockerError(AWAY, "no Docker engine was found") from error
            # Each running container holds connections, and the pool would stop at 100.
            self._client.connector._limit = 0  # noqa: SLF001
        return self._client

    @property
    def volumes(self) -> Any:
        """The one part of aiodocker that has no types."""
        return self.client.volumes

    async def check(self, patience: float = _FIRST_PATIENCE_SECONDS) -> None:
        try:
            async with asyncio.timeout(patience):
                version = await self.client.version()
        except (DockerError, aiohttp.ClientError, OSError):
            self.answers = False
        else:
            self.answers = version.get("Os") == "linux"

    async def watch(self, changed: Callable[[], None]) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            before = self.answers
            await self.check(_PATIENCE_SECONDS)
            if self.answers != before:
                changed()

    async def aclose(self) -> None:
        if self._client:
            await self._client.close()

    async def inspect(self, name: str) -> Json | None:
        with unless(404):
            return await self.client.containers.container(name).show()
        return None

    async def delete(self, name: str) -> None:
        """Return once it is gone, even if an earlier request is the one that removes it."""
        while True:
            with unless(404, 409):
                await self.client.containers.container(name).delete(force=True, v=True)
            if await self.inspect(name) is None:
                return
            await asyncio.sleep(0.1)

    async def stat(self, container: str, path: str) -> Json | None:
        """A path inside a container, with a `linkTarget` if it is a link."""
        # aiodocker looks for JSON in an error's body, and the answer to HEAD has no body.
        with unless(404), suppress(json.JSONDecodeError):
            query = self.client._query  # noqa: SLF001 - aiodocker has no call for this
            async with query(f"containers/{container}/archive", "HEAD", params={"path": path}) as r:
                return dict(json.loads(base64.b64decode(r.headers["X-Docker-Container-Path-Stat"])))
        return None

    async def publishing(self, address: str) -> Publishing:
        """On the host's advertised address, unless that belongs to the agent's own container."""
        found = await asyncio.get_running_loop().getaddrinfo(address, None, type=socket.SOCK_STREAM)
        bind = str(min(found, key=lambda entry: entry[0])[4][0])
        own = {entry.address for entries in psutil.net_if_addrs().values() for entry in entries}
        local = bind in own or ipaddress.ip_address(bind).is_loopback
        system = await self.client.system.info()
        desktop = "Docker Desktop" in system["OperatingSystem"]
        bridge = (await (await self.client.networks.get("bridge")).show())["IPAM"]["Config"][0]
        gateway = bridge.get("Gateway") or str(ipaddress.ip_network(bridge["Subnet"])[1])
        if local and await self._has_us_on_a_network():
            if desktop:
                return Publishing("127.0.0.1", "host.docker.internal", local=False, direct=False)
            # Every container can reach this, other machines cannot, and it outlasts Compose.
            return Publishing(gateway, gateway, local=False, direct=False)
        apart = desktop or "name=rootless" in (system.get("SecurityOptions") or ())
        return Publishing(bind, address, local, direct=gateway in own and not apart)

    async def _has_us_on_a_network(self) -> bool:
        """Whether the agent runs in one of this engine's containers, off the host's network."""
        mounts = ""
        with suppress(OSError):
            mounts = Path("/proc/self/mountinfo").read_text()  # noqa: ASYNC240
        match = re.search(r"/containers/([0-9a-f]{64})/hostname /etc/hostname ", mounts)
        own = await self.inspect(match[1]) if match else None
        return own is not None and own["HostConfig"]["NetworkMode"] != "host"


@contextmanager
def unless(*statuses: int) -> Iterator[None]:
    """Carry on if the engine answers with one of these."""
    try:
        yield
    except DockerError as error:
        if error.status not in statuses:
            raise
