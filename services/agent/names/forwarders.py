"""Forwarders' containers: the pause image, with HAProxy and the router's sockets mounted in.

Docker restarts them, and they need nothing from the agent, so names outlast the control plane.
"""

import asyncio
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from tidelog.services.agent.docker import pause
from tidelog.services.agent.docker.engine import Engine, Json
from tidelog.services.agent.docker.names import AGENT_LABEL
from tidelog.services.agent.names import haproxy, subnets
from tidelog.services.agent.names.networks import NamesError, Network, Networks, endpoint_config
from tidelog.services.agent.names.plan import Forwarder
from tidelog.shared.config import HAPROXY_CONFIGURATION, SERVICE_SOCKETS, RouterConfig
from tidelog.shared.runtime.files import write_atomically

KEY_LABEL = "io.tidelog.forwarder"
_SLOT_LABEL = "io.tidelog.slot"
_LOAD_SECONDS = 10
_HUNG_SECONDS = 15


class Forwarders:
    def __init__(
        self, engine: Engine, networks: Networks, agent: str, directory: Path, router: RouterConfig
    ) -> None:
        self._engine = engine
        self._networks = networks
        self._agent = agent
        self._directory = directory
        self._router = router
        self._listed: dict[str, Json] = {}
        self._slots: dict[str, int] = {}
        self._accepting: dict[str, bool] = {}
        self._silent_since: dict[str, float] = {}
        self._preparing = asyncio.Lock()
        self._switching = asyncio.Lock()

    async def keep_only(self, wanted: Mapping[str, Forwarder], containers: list[Json]) -> None:
        """Start a pass from a fresh listing of the agent's containers."""
        self._listed = {c["Labels"][KEY_LABEL]: c for c in containers if KEY_LABEL in c["Labels"]}
        self._slots = {key: int(c["Labels"][_SLOT_LABEL]) for key, c in self._listed.items()}
        for key in self._listed.keys() - wanted.keys():
            await self._engine.delete(self._listed[key]["Id"])
            shutil.rmtree(self._directory / key, ignore_errors=True)
            for known in (self._slots, self._accepting, self._silent_since):
                known.pop(key, None)

    async def ensure(
        self, forwarder: Forwarder, networks: Mapping[str, Network], *, accept: bool
    ) -> None:
        key, folder = forwarder.key, self._directory / forwarder.key
        text, digest = haproxy.configuration(forwarder.targets)
        listed = self._listed.get(key)
        running = listed and listed["State"] == "running"
        loaded = await haproxy.loaded(folder) if running else None
        if loaded != digest:
            folder.mkdir(mode=0o700, exist_ok=True)
            write_atomically(folder / HAPROXY_CONFIGURATION, text.encode())
        if loaded:
            self._silent_since.pop(key, None)
        elif running and not self._has_hung(key):
            return
        else:
            listed = await self._create(forwarder, networks, accept=accept)
            await self._until_loaded(key, digest)
        if loaded and loaded != digest:
            # Not by `docker kill`, which would cancel the restart policy.
            await haproxy.command(folder, "reload")
            await self._until_loaded(key, digest)
        if not loaded:
            await self.switch(forwarder, accept=accept)
        assert listed
        for namespace, network in networks.items():
            address = str(network.subnet[self._slots[key]])
            await self._networks.attach(listed, network, forwarder.aliases(namespace), address)

    async def switch(self, forwarder: Forwarder, *, accept: bool) -> None:
        """Make it accept or refuse new connections. Those that are open are not affected."""
        async with self._switching:
            if self._accepting.get(forwarder.key) != accept:
                verb = "enable" if accept else "disable"
                line = "; ".join(f"@1 {verb} frontend {port}" for port in forwarder.targets)
                self._accepting.pop(forwarder.key, None)
                if await haproxy.command(self._directory / forwarder.key, line):
                    self._accepting[forwarder.key] = accept

    def forget_switches(self) -> None:
        """A reload or a restart makes HAProxy accept again."""
        self._accepting.clear()

    def _has_hung(self, key: str) -> bool:
        now = time.monotonic()
        return now - self._silent_since.setdefault(key, now) > _HUNG_SECONDS

    def _name(self, key: str) -> str:
        return f"tidelog_forwarder_{key}_{self._agent}"

    async def _create(
        self, forwarder: Forwarder, networks: Mapping[str, Network], *, accept: bool
    ) -> Json:
        key = forwarder.key
        slot = self._slots.get(key) or subnets.free_slot(key, set(self._slots.values()))
        if slot is None:
            raise NamesError(f"this host has {len(self._slots)} forwarders, which is the limit")
        self._slots[key] = slot
        config = await self._container_config(key)
        config["Labels"] = {AGENT_LABEL: self._agent, KEY_LABEL: key, _SLOT_LABEL: str(slot)}
        # A pod's forwarder stays on the default bridge, through which it reaches other hosts.
        if forwarder.ref.kind == "Service":
            namespace, network = min(networks.items())
            # HAProxy accepts at first. If it should refuse, its aliases are added once it does.
            aliases = forwarder.aliases(namespace) if accept else set()
            endpoint = endpoint_config(aliases, str(network.subnet[slot]))
            config["HostConfig"]["NetworkMode"] = network.name
            config["NetworkingConfig"] = {"EndpointsConfig": {network.name: endpoint}}
        await self._engine.delete(self._name(key))
        self._accepting.pop(key, None)
        self._silent_since.pop(key, None)
        container = await self._engine.client.containers.create(config, name=self._name(key))
        await container.start()
        return await container.show()

    async def _container_config(self, key: str) -> Json:
        program, sockets = self._directory / "haproxy", self._router.directory / SERVICE_SOCKETS
        async with self._preparing:
            await pause.ensure(self._engine)
            if not program.exists():
                found = await asyncio.to_thread(self._router.find_haproxy)
                await asyncio.to_thread(haproxy.copy_program, found, program)
        own, loader = await self._engine.own_container(), haproxy.loader_of(program)
        security = (await self._engine.client.system.info()).get("SecurityOptions") or ()
        rootless = own is None and "name=rootless" in security
        mounts = {
            haproxy.PROGRAM: program,
            str(loader): program / loader.name,
            f"{haproxy.ROUTER}/{SERVICE_SOCKETS}": sockets,
            haproxy.FOLDER: self._directory / key,
        }
        return {
            "Image": pause.IMAGE,
            "Entrypoint": haproxy.COMMAND,
            "Env": [f"LD_LIBRARY_PATH={haproxy.PROGRAM}"],
            # The user who owns the sockets.
            "User": "0:0" if rootless else f"{os.getuid()}:{os.getgid()}",
            "HostConfig": {
                "Mounts": [
                    {
                        "Type": "bind",
                        "Source": _on_engine(source, own),
                        "Target": target,
                        "ReadOnly": target != haproxy.FOLDER,
                    }
                    for target, source in mounts.items()
                ],
                "RestartPolicy": {"Name": "unless-stopped"},
                "ReadonlyRootfs": True,
                "CapDrop": ["ALL"],
                # SELinux and user namespaces would each keep it from the router's sockets.
                "SecurityOpt": ["no-new-privileges", "label=disable"],
                "UsernsMode": "host",
                "Sysctls": {"net.ipv4.ip_unprivileged_port_start": "0"},
                "LogConfig": {"Type": "json-file", "Config": {"max-size": "100k"}},
            },
        }

    async def _until_loaded(self, key: str, digest: str) -> None:
        container = self._engine.client.containers.container(self._name(key))
        deadline = time.monotonic() + _LOAD_SECONDS
        while await haproxy.loaded(self._directory / key) != digest:
            if (
                time.monotonic() > deadline
                or (await container.show())["State"]["Status"] != "running"
            ):
                # HAProxy's own words differ at each try, so quoting them would fill the log.
                raise NamesError(
                    f"its forwarder does not start. See `docker logs {self._name(key)}`"
                )
            await asyncio.sleep(0.03)


def _on_engine(path: Path, own_container: Json | None) -> str:
    """A path of the agent's, as the Docker engine sees it."""
    if own_container is None:
        return str(path)
    mounts = {Path(each["Destination"]): each["Source"] for each in own_container["Mounts"]}
    for folder in path.parents:
        if folder in mounts:
            return str(mounts[folder] / path.relative_to(folder))
    raise NamesError(f"{path} is only in the agent's container. Put Tidelog's home on a volume")
