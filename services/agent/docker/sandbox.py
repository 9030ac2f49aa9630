"""A pod's sandbox: a container that only sleeps, and holds the pod's address and its volumes.

The pod's own containers join it, so the address stays when any of them restarts.
"""

import asyncio
import socket
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from aiodocker import DockerError

from tidelog.services.agent import ports
from tidelog.services.agent.docker import pause, volumes
from tidelog.services.agent.docker.engine import Engine, Json, Publishing
from tidelog.services.agent.docker.names import Names
from tidelog.services.agent.launch import Blocked
from tidelog.services.agent.store import Home, Store
from tidelog.shared.model.base import Uid

_PORT_ATTEMPTS = 3
_HANG_UP_SECONDS = 0.3


class Sandboxes:
    def __init__(self, engine: Engine, store: Store, address: str) -> None:
        self._engine = engine
        self._store = store
        self._address = address
        self._publishing: Publishing | None = None
        self._loading = asyncio.Lock()
        self._making: dict[Uid, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._own_addresses: dict[Uid, str] = {}

    async def ensure(self, home: Home) -> None:
        async with self._making[home.record.ref.uid]:
            found = await self._engine.inspect(self._names(home).sandbox)
            if found and found["State"]["Running"]:
                return
            async with self._loading:
                await pause.ensure(self._engine)
            for attempts_left in reversed(range(_PORT_ATTEMPTS)):
                try:
                    await self._make(home)
                except DockerError as error:
                    clash = "already allocated" in error.message or "in use" in error.message
                    if not clash or not attempts_left:
                        raise
                    home.save(ports={})
                else:
                    return

    def forget(self, home: Home) -> None:
        self._making.pop(home.record.ref.uid, None)
        self._own_addresses.pop(home.record.ref.uid, None)

    async def accepts(self, home: Home, port: int) -> bool:
        """Docker's port proxy accepts for a container that does not listen, and then hangs up."""
        own = await self._own_address(home)
        target = (own, port) if own else (home.record.address, home.record.ports[str(port)])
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

    async def _own_address(self, home: Home) -> str:
        """The pod's address on the engine's bridge, if the agent can connect to that."""
        uid = home.record.ref.uid
        if uid not in self._own_addresses and (await self._publish()).direct:
            found = await self._engine.inspect(self._names(home).sandbox)
            if found and found["State"]["Running"]:
                networks = found["NetworkSettings"]["Networks"]
                self._own_addresses[uid] = networks["bridge"]["IPAddress"]
        return self._own_addresses.get(uid, "")

    async def _publish(self) -> Publishing:
        if self._publishing is None:
            try:
                self._publishing = await self._engine.publishing(self._address)
            except socket.gaierror as error:
                problem = f"the host's address, {self._address}, does not resolve"
                raise Blocked(problem, "CreateContainerError") from error
        return self._publishing

    async def _make(self, home: Home) -> None:
        client, names, where = self._engine.client, self._names(home), await self._publish()
        await self._engine.delete(names.sandbox)
        self._own_addresses.pop(home.record.ref.uid, None)
        network = await self._network(home.record.network) if home.record.network else None
        wanted = list(_ports(home))
        keys = [str(number) for number, _ in wanted]
        ports.assign(self._store, home, where.reach, keys, where.bind if where.local else None)
        bindings = {
            f"{number}/{protocol.lower()}": [
                {"HostIp": where.bind, "HostPort": str(home.record.ports[str(number)])}
            ]
            for number, protocol in wanted
        }
        config: Json = {
            "Image": pause.IMAGE,
            "Hostname": home.record.ref.name[:63].rstrip("-."),
            "Labels": names.labels,
            "ExposedPorts": {port: {} for port in bindings},
            "HostConfig": {
                "PortBindings": bindings,
                "Mounts": await volumes.create(self._engine, home, names),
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
                return None if name == "bridge" else str(network["Id"])
        problem = f"there is no Docker network {name!r} to join; `docker network ls` lists them"
        raise Blocked(problem, "NetworkNotFound")

    def _names(self, home: Home) -> Names:
        return Names(self._store.identity, home.record.ref)


def _ports(home: Home) -> Iterator[tuple[int, str]]:
    """Those that it declares, and any other that a probe or a hook calls on."""
    for container in home.spec.containers:
        yield from ((port.container_port, port.protocol) for port in container.ports)
        probes = (container.startup_probe, container.readiness_probe, container.liveness_probe)
        hook = container.lifecycle.pre_stop if container.lifecycle else None
        targets = [probe.http_get or probe.tcp_socket for probe in probes if probe]
        for target in (*targets, hook.http_get if hook else None):
            if target and isinstance(target.port, int):
                yield target.port, "TCP"
