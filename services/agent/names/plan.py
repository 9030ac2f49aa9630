"""Which names a host's Docker pods can resolve, and where each leads. No I/O."""

from collections.abc import Collection, Iterator, Mapping
from hashlib import blake2b
from typing import NamedTuple

from tidelog.shared.config import service_socket
from tidelog.shared.model.base import Ref, Target, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.network.dns import dns_names
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.world import World
from tidelog.shared.rules.replacements import awaits_successor
from tidelog.shared.rules.scale_to_zero import wakeable_workloads


class Forwarder(NamedTuple):
    ref: Ref
    """The Service or the pod that it leads to."""
    names: tuple[str, ...]
    """Its DNS names within its own namespace."""
    targets: dict[int, str]
    """For each port: a socket in the router's folder, or a pod's HOST:PORT."""
    is_local: bool = False
    """Whether it leads to a Docker pod of this host, which its own namespace reaches directly."""

    @property
    def key(self) -> str:
        """It has no uid, so a Service or a pod that is made again keeps its address."""
        kind, namespace, name = self.ref.kind, self.ref.namespace, self.ref.name
        digest = blake2b(f"{kind}/{namespace}/{name}".encode(), digest_size=4).hexdigest()
        return f"{name[:63]}_{namespace}_{digest}"

    def aliases(self, network: str) -> set[str]:
        """Its names on the network of that namespace."""
        if self.is_local and network == self.ref.namespace:
            return set()
        return aliases(self.names, self.ref.namespace, network)


def aliases(names: Collection[str], namespace: str, network: str) -> set[str]:
    return {alias for name in names for alias in dns_names(name, namespace, seen_from=network)}


def pod_names(world: World, pod: Pod) -> tuple[str, ...]:
    """HOSTNAME.SUBDOMAIN, and the name of each Service without ports that selects it."""
    spec = pod.template.spec
    own = [f"{spec.hostname}.{spec.subdomain}"] if spec.hostname and spec.subdomain else []
    headless = (service for service in world.services_selecting(pod) if not service.spec.ports)
    return (*own, *sorted({name for service in headless for name in service.names}))


def forwarders(
    world: World, host: str, networks: Collection[str], sandboxes: Mapping[Uid, str]
) -> Iterator[Forwarder]:
    """`networks` are the namespaces that have one here, and `sandboxes` pods' addresses on them."""
    if not networks:
        return
    for service in world.all(Service):
        if ports := service.spec.ports:
            targets = {each.port: service_socket(service.uid, each.port) for each in ports}
            yield Forwarder(service.ref, service.names, targets)
    for pod in world.all(Pod):
        is_local = pod.host == host and pod.template.spec.driver == "docker"
        if pod.finished or pod.status.stopped or (is_local and {*networks} == {pod.namespace}):
            continue
        if names := pod_names(world, pod):
            targets = {
                port: target
                for port in _tcp_ports(pod)
                if (
                    target := _on_network(pod, port, sandboxes)
                    if is_local
                    else _published(pod, port)
                )
            }
            if targets:
                yield Forwarder(pod.ref, names, targets, is_local)


def accepts(world: World, forwarder: Forwarder) -> bool:
    """False if the router would only hang up. Scripts that wait for a port need a refusal then."""
    service = world.get(Service, forwarder.ref.uid)
    if service is None or world.pods_behind(service):
        return True
    return any(wakeable_workloads(world, service)) or awaits_successor(world, service)


def hides_service(world: World, namespace: str, hostname: str) -> bool:
    """Docker resolves a container's hostname too, so one that is a Service's name competes."""
    service = world.find(Service, namespace, Target("Service", hostname))
    return bool(service and service.spec.ports)


def _tcp_ports(pod: Pod) -> list[int]:
    containers = pod.template.spec.containers
    return [p.container_port for c in containers for p in c.ports if p.protocol == "TCP"]


def _on_network(pod: Pod, port: int, sandboxes: Mapping[Uid, str]) -> str | None:
    return f"{sandboxes[pod.uid]}:{port}" if pod.uid in sandboxes else None


def _published(pod: Pod, port: int) -> str | None:
    """A container cannot reach its host's loopback."""
    address = pod.address_of(port)
    return None if address and address.startswith("127.") else address
