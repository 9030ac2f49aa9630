"""The connection to Docker: whether it is available, and where it publishes pods' ports."""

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

UNREACHABLE = 900
"""aiodocker's status for an engine that does not answer."""

DEFAULT_NETWORKS = ("bridge", "podman")
"""What Docker and Podman call the network that a container joins unless told otherwise."""

_CHECK_SECONDS = 5
_FIRST_TIMEOUT_SECONDS = 2
_TIMEOUT_SECONDS = 20

Json = dict[str, Any]


class Publishing(NamedTuple):
    bind: str
    """Where the engine publishes pods' ports."""
    reach: str
    """The address at which the agent and the router reach those ports."""
    local: bool
    """`bind` is one of the agent's own addresses."""
    direct: bool
    """The agent can also connect to containers' own addresses."""


class Engine:
    def __init__(self) -> None:
        self.available = False
        self._client: Docker | None = None

    @property
    def client(self) -> Docker:
        if self._client is None:
            try:
                self._client = Docker()
            # aiodocker raises AssertionError if it finds no socket.
            except (AssertionError, ValueError, OSError, ImportError, DockerError) as error:
                raise DockerError(UNREACHABLE, "no Docker engine was found") from error
            # Each running container holds connections, and the pool would stop at 100.
            self._client.connector._limit = 0  # noqa: SLF001
        return self._client

    @property
    def volumes(self) -> Any:
        """The one part of aiodocker that has no types."""
        return self.client.volumes

    async def check(self, seconds: float = _FIRST_TIMEOUT_SECONDS) -> None:
        try:
            async with asyncio.timeout(seconds):
                version = await self.client.version()
        except (DockerError, aiohttp.ClientError, OSError):
            self.available = False
        else:
            self.available = version.get("Os") == "linux"

    async def watch(self, changed: Callable[[], None]) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            before = self.available
            await self.check(_TIMEOUT_SECONDS)
            if self.available != before:
                changed()

    async def aclose(self) -> None:
        if self._client:
            await self._client.close()

    async def inspect(self, name: str) -> Json | None:
        with ignore_status(404):
            return await self.client.containers.container(name).show()
        return None

    async def delete(self, name: str) -> None:
        """Delete a container, and wait until it is gone. Its removal may already be under way."""
        while True:
            with ignore_status(404, 409):
                await self.client.containers.container(name).delete(force=True, v=True)
            if await self.inspect(name) is None:
                return
            await asyncio.sleep(0.1)

    async def stat(self, container: str, path: str) -> Json | None:
        """Stat a path inside a container. The result has a `linkTarget` if it is a symlink."""
        # aiodocker looks for JSON in an error's body, and the answer to HEAD has no body.
        with ignore_status(404), suppress(json.JSONDecodeError):
            query = self.client._query  # noqa: SLF001 - aiodocker has no call for this
            async with query(f"containers/{container}/archive", "HEAD", params={"path": path}) as r:
                return dict(json.loads(base64.b64decode(r.headers["X-Docker-Container-Path-Stat"])))
        return None

    async def digests_only_from_registries(self) -> bool:
        """Docker's containerd image store, and Podman, give RepoDigests to local builds too."""
        status = (await self.client.system.info()).get("DriverStatus") or ()
        containerd = any(value.startswith("io.containerd.snapshotter") for _, value in status)
        return not containerd and not await self.is_podman()

    async def is_podman(self) -> bool:
        components = (await self.client.version()).get("Components") or ()
        return any("Podman" in component["Name"] for component in components)

    async def publishing(self, address: str) -> Publishing:
        """Where to publish ports: on the host's address, unless the agent is in a container."""
        found = await asyncio.get_running_loop().getaddrinfo(address, None, type=socket.SOCK_STREAM)
        bind = str(min(found, key=lambda entry: entry[0])[4][0])
        own = {entry.address for entries in psutil.net_if_addrs().values() for entry in entries}
        local = bind in own or ipaddress.ip_address(bind).is_loopback
        system = await self.client.system.info()
        desktop = "Docker Desktop" in system["OperatingSystem"]
        bridge = (await self._default_network())["IPAM"]["Config"][0]
        gateway = bridge.get("Gateway") or str(ipaddress.ip_network(bridge["Subnet"])[1])
        if local and await self._agent_is_in_container():
            if desktop:
                return Publishing("127.0.0.1", "host.docker.internal", local=False, direct=False)
            # The bridge's gateway is reachable from every container but not from other machines,
            # and it stays the same after `docker compose down`.
            return Publishing(gateway, gateway, local=False, direct=False)
        isolated = desktop or "name=rootless" in (system.get("SecurityOptions") or ())
        return Publishing(bind, address, local, direct=gateway in own and not isolated)

    async def _default_network(self) -> Json:
        for name in DEFAULT_NETWORKS:
            with ignore_status(404):
                return await (await self.client.networks.get(name)).show()
        raise DockerError(404, f"the engine has no network named {' or '.join(DEFAULT_NETWORKS)}")

    async def _agent_is_in_container(self) -> bool:
        """Whether the agent runs in one of this engine's containers, off the host's network."""
        own = await self.own_container()
        return own is not None and own["HostConfig"]["NetworkMode"] != "host"

    async def own_container(self) -> Json | None:
        """The container that the agent runs in, if that is one of this engine's."""
        mounts = ""
        with suppress(OSError):
            mounts = Path("/proc/self/mountinfo").read_text()  # noqa: ASYNC240
        match = re.search(r"/containers/([0-9a-f]{64})/hostname /etc/hostname ", mounts)
        return await self.inspect(match[1]) if match else None


@contextmanager
def ignore_status(*statuses: int) -> Iterator[None]:
    """Ignore Docker errors that have one of these HTTP statuses."""
    try:
        yield
    except DockerError as error:
        if error.status not in statuses:
            raise
