"""A pod's sandbox: the pause container that owns its network namespace and its volumes.

The pod's own containers join it, so the address stays when any of them restarts.
"""

import asyncio
import socket
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Protocol

from aiodocker import DockerError

from tidelog.services.agent import ports
from tidelog.services.agent.docker import pause, volumes
from tidelog.services.agent.docker.engine import DEFAULT_NETWORKS, Engine, Json, Publishing
from tidelog.services.agent.docker.names import Names
from tidelog.services.agent.launch import StartBlocked
from tidelog.services.agent.store import PodDirectory, PodStore
from tidelog.shared.model.base import Uid

_PORT_ATTEMPTS = 3
_HANG_UP_SECONDS = 0.3


class Dns(Protocol):
    """What gives pods their Services' names."""

    def hostname(self, pod_dir: PodDirectory, wanted: str) -> str: ...

    async def until_resolvable(self) -> None: ...


class Sandboxes:
    def __init__(self, engine: Engine, store: PodStore, address: str, dns: Dns | None) -> None:
        self._dns = dns
        self._engine = engine
        self._store = store
        self._address = address
        self._publishing: Publishing | None = None
        self._loading = asyncio.Lock()
        self._creating: dict[Uid, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._bridge_addresses: dict[Uid, str] = {}

    async def ensure(self, pod_dir: PodDirectory) -> None:
        async with self._creating[pod_dir.record.ref.uid]:
            found = await self._engine.inspect(self._names(pod_dir).sandbox)
            if found and found["State"]["Running"]:
                return
            async with self._loading:
                await pause.ensure(self._engine)
            for attempts_left in reversed(range(_PORT_ATTEMPTS)):
                try:
                    await self._create(pod_dir)
                except DockerError as error:
                    clash = "already allocated" in error.message or "in use" in error.message
                    if not clash or not attempts_left:
                        raise
                    pod_dir.save(ports={})
                else:
                    return

    def forget(self, pod_dir: PodDirectory) -> None:
        self._creating.pop(pod_dir.record.ref.uid, None)
        self._bridge_addresses.pop(pod_dir.record.ref.uid, None)

    async def accepts(self, pod_dir: PodDirectory, port: int) -> bool:
        """Whether the pod listens on the port.

        Docker's port proxy accepts a connection even if it does not, and then closes it. So a
        connection through the proxy counts only if it stays open.
        """
        own = await self.bridge_address(pod_dir) if (await self._publish()).direct else ""
        target = (own, port) if own else (pod_dir.record.address, pod_dir.record.ports[str(port)])
        try:
            reader, writer = await asyncio.open_connection(*target)
        except OSError:
            return False
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_HANG_UP_SECONDS):
                    return bool(own or await reader.read(1))
        except OSError:
            return False
        finally:
            writer.close()
        return True

    async def bridge_address(self, pod_dir: PodDirectory) -> str:
        """The pod's address on the engine's bridge, or "" until its sandbox runs."""
        uid = pod_dir.record.ref.uid
        if uid not in self._bridge_addresses:
            found = await self._engine.inspect(self._names(pod_dir).sandbox)
            if found and found["State"]["Running"]:
                networks = found["NetworkSettings"]["Networks"]
                own = (networks[name]["IPAddress"] for name in DEFAULT_NETWORKS if name in networks)
                self._bridge_addresses[uid] = next(own, "")
        return self._bridge_addresses.get(uid, "")

    async def _publish(self) -> Publishing:
        if self._publishing is None:
            try:
                self._publishing = await self._engine.publishing(self._address)
            except socket.gaierror as error:
                problem = f"the host's address, {self._address}, does not resolve"
                raise StartBlocked(problem, "CreateContainerError") from error
        return self._publishing

    async def _create(self, pod_dir: PodDirectory) -> None:
        client, names, where = self._engine.client, self._names(pod_dir), await self._publish()
        await self._engine.delete(names.sandbox)
        self._bridge_addresses.pop(pod_dir.record.ref.uid, None)
        network = await self._network(pod_dir.record.network) if pod_dir.record.network else None
        wanted = list(_ports(pod_dir))
        keys = [str(number) for number, _ in wanted]
        ports.assign(self._store, pod_dir, where.reach, keys, where.bind if where.local else None)
        bindings = {
            f"{number}/{protocol.lower()}": [
                {"HostIp": where.bind, "HostPort": str(pod_dir.record.ports[str(number)])}
            ]
            for number, protocol in wanted
        }
        hostname = pod_dir.spec.hostname or pod_dir.record.ref.name[:63].rstrip("-.")
        config: Json = {
            "Image": pause.IMAGE,
            "Hostname": self._dns.hostname(pod_dir, hostname) if self._dns else hostname,
            "Labels": names.labels,
            "ExposedPorts": {port: {} for port in bindings},
            "HostConfig": {
                "PortBindings": bindings,
                "Mounts": await volumes.create(self._engine, pod_dir, names),
                "IpcMode": "shareable",
                "CapDrop": ["ALL"],
                "SecurityOpt": ["no-new-privileges"],
                "LogConfig": {"Type": "none"},
                # As in Kubernetes' usual runtimes, any user may listen on port 80.
                "Sysctls": {"net.ipv4.ip_unprivileged_port_start": "0"},
            },
        }
        sandbox = await client.containers.create(config, name=names.sandbox)
        if network:
            await (await client.networks.get(network)).connect({"Container": sandbox.id})
        await sandbox.start()

    async def _network(self, name: str) -> str | None:
        for network in await self._engine.client.networks.list():
            if network["Name"] == name and network["Driver"] not in {"host", "null"}:
                return None if name in DEFAULT_NETWORKS else str(network["Id"])
        problem = f"there is no Docker network {name!r} to join; `docker network ls` lists them"
        raise StartBlocked(problem, "NetworkNotFound")

    def _names(self, pod_dir: PodDirectory) -> Names:
        return Names(self._store.identity, pod_dir.record.ref)


def _ports(pod_dir: PodDirectory) -> Iterator[tuple[int, str]]:
    """The ports to publish: the declared ones, and any other that a probe or a hook uses."""
    for container in pod_dir.spec.long_running:
        yield from ((port.container_port, port.protocol) for port in container.ports)
        probes = (container.startup_probe, container.readiness_probe, container.liveness_probe)
        hook = container.lifecycle.pre_stop if container.lifecycle else None
        targets = [probe.endpoint for probe in probes if probe]
        for target in (*targets, hook.http_get if hook else None):
            if target and not target.host and isinstance(target.port, int):
                yield target.port, "TCP"
