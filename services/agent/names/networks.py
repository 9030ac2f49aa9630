"""Each namespace's internal Docker network, and containers' aliases on it."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from ipaddress import IPv4Network
from pathlib import Path
from typing import NamedTuple

from aiodocker import DockerError
from aiodocker.networks import DockerNetwork

from tidelog.services.agent.docker.engine import Engine, Json, ignore_status
from tidelog.services.agent.docker.names import AGENT_LABEL
from tidelog.services.agent.names import subnets

_NAMESPACE_LABEL = "io.tidelog.namespace"
_ROUTES = "/proc/net/route"


class NamesError(Exception):
    """The message says why a name does not work, and what to do."""


class Network(NamedTuple):
    name: str
    subnet: IPv4Network


class Networks:
    def __init__(self, engine: Engine, agent: str) -> None:
        self._engine = engine
        self._agent = agent
        self._aliases: dict[tuple[str, Network], set[str]] = {}
        """By container id. A listing leaves aliases out, so this saves inspecting each."""

    async def find(self) -> dict[str, Network]:
        """The agent's own networks, by namespace."""
        found = await self._engine.client.networks.list(
            filters={"label": [f"{AGENT_LABEL}={self._agent}"]}
        )
        return {
            each["Labels"][_NAMESPACE_LABEL]: Network(
                each["Name"], IPv4Network(each["IPAM"]["Config"][0]["Subnet"])
            )
            for each in found
        }

    async def create(
        self, namespace: str, ranges: Collection[str], hosts: Iterable[str]
    ) -> Network:
        """Its subnet overlaps no Docker network, no route of this host, and none of `hosts`."""
        taken = list(subnets.read_routes(await self._routing_table()))
        others = await self._engine.client.networks.list()
        used = (pool.get("Subnet") for each in others for pool in each["IPAM"]["Config"] or ())
        for text in (*used, *hosts):
            with suppress(ValueError):  # IPv6, or a DNS name
                taken.append(IPv4Network(text))
        name = f"tidelog_{namespace}_{self._agent}"
        for subnet in subnets.free_subnets(ranges, taken):
            pool = {
                "Subnet": str(subnet),
                "Gateway": str(subnet[1]),
                "IPRange": str(subnets.dynamic_range(subnet)),
            }
            try:
                await self._engine.client.networks.create(
                    {
                        "Name": name,
                        "CheckDuplicate": True,
                        "Internal": True,
                        "IPAM": {"Config": [pool]},
                        "Labels": {AGENT_LABEL: self._agent, _NAMESPACE_LABEL: namespace},
                    }
                )
            except DockerError as error:
                # Another Tidelog on this engine may have just taken it.
                if "overlap" not in error.message:
                    raise
            else:
                return Network(name, subnet)
        raise NamesError(
            f"no subnet in [{', '.join(ranges)}] is free for the namespace {namespace}. "
            "Add an unused range to the setting dockerSubnets"
        )

    async def delete(self, network: Network) -> None:
        with ignore_status(404):
            handle = self._handle(network)
            for container in (await handle.show())["Containers"]:
                await handle.disconnect({"Container": container, "Force": True})
            await handle.delete()

    async def attach(
        self, listed: Json, network: Network, aliases: set[str], address: str = ""
    ) -> str:
        """Give a listed container exactly these aliases on a network. Returns its address there."""
        container, handle = listed["Id"], self._handle(network)
        if endpoint := listed["NetworkSettings"]["Networks"].get(network.name):
            address = str(endpoint["IPAddress"])
            if await self._has_aliases(container, network, aliases):
                return address
            # Aliases cannot be edited. Open connections survive, as the address is kept.
            await handle.disconnect({"Container": container})
        await handle.connect(
            {"Container": container, "EndpointConfig": endpoint_config(aliases, address)}
        )
        self._aliases[container, network] = aliases
        attached = await self._engine.client.containers.container(container).show()
        return str(attached["NetworkSettings"]["Networks"][network.name]["IPAddress"])

    def forget_all_but(self, containers: Collection[str]) -> None:
        self._aliases = {key: each for key, each in self._aliases.items() if key[0] in containers}

    async def _has_aliases(self, container: str, network: Network, aliases: set[str]) -> bool:
        if (container, network) not in self._aliases:
            found = await self._engine.client.containers.container(container).show()
            given = found["NetworkSettings"]["Networks"][network.name]["Aliases"] or ()
            automatic = {container[:12], found["Config"]["Hostname"]} - aliases
            self._aliases[container, network] = set(given) - automatic
        return self._aliases[container, network] == aliases

    async def _routing_table(self) -> str:
        """An agent in a container has routes of its own, so another container reads the host's."""
        own = await self._engine.own_container()
        if own is None:
            return Path(_ROUTES).read_text()  # noqa: ASYNC240
        reader = await self._engine.client.containers.run(
            {
                "Image": own["Image"],
                "Entrypoint": ["cat", _ROUTES],
                "Labels": {AGENT_LABEL: self._agent},
                "HostConfig": {
                    "NetworkMode": "host",
                    "UsernsMode": "host",
                    "CapDrop": ["ALL"],
                    "LogConfig": {"Type": "json-file"},
                },
            }
        )
        try:
            await reader.wait()
            return "".join(await reader.log(stdout=True))
        finally:
            await self._engine.delete(reader.id)

    def _handle(self, network: Network) -> DockerNetwork:
        return DockerNetwork(self._engine.client, network.name)  # type: ignore[no-untyped-call]


def endpoint_config(aliases: set[str], address: str) -> Json:
    fixed = {"IPAMConfig": {"IPv4Address": address}} if address else {}
    return {"Aliases": sorted(aliases), **fixed}
