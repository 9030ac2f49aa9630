"""Where the traffic of each port of a Service should go. No I/O."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from tidelog.services.router.waking import sleepers
from tidelog.shared.model.base import Ref, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import PodSpec
from tidelog.shared.model.compute.template_lookup import template_of
from tidelog.shared.model.network.service import (
    ROLLOUT_HASH_LABEL,
    HeaderRoute,
    Listener,
    Service,
    ServicePort,
)
from tidelog.shared.model.workloads.group import LaunchConfiguration, Workload
from tidelog.shared.model.world import World

WHOLE = 1_000_000
"""All of the traffic, as a share."""

_HTTP_WORDS = {"http", "ws"}
_OTHER_WORDS = {"tcp", "tls", "https", "wss", "grpc", "h2c", "http2"}

Pool = dict[Uid, str | None]
"""Pods, each with the address of the target port, if it has that port."""


@dataclass(frozen=True)
class Route:
    service: Ref
    listener: Listener
    """What is asked for, and the port that it has kept so far."""
    public: bool
    stable: Pool
    canary: Pool | None = None
    """None unless a Rollout splits the traffic."""
    share: int | None = None
    """The canary's, out of WHOLE. None unless a Rollout holds the Service, and so may split it."""
    headers: tuple[HeaderRoute, ...] = ()
    holds: bool = False
    """Whether a request that finds no pod waits for one, as it can wake them."""

    @property
    def name(self) -> str:
        """Safe anywhere, as it holds no user's text."""
        return f"{self.service.uid}-{self.listener.port}"


def routes_of(world: World, router: str, service: Service, pods: Sequence[Pod]) -> Iterator[Route]:
    """`pods` are those that the router may send to."""
    steering = service.steering
    splits = steering if len(service.selectors) > 1 else None
    share = round(WHOLE * splits.weight / splits.out_of) if splits else 0
    known = {listener.port: listener for listener in service.listeners.get(router, ())}
    for port in service.spec.ports:
        last = known.get(port.port)
        kept = last.kept if last and last.node_port == port.node_port else None
        protocol = _declared(port) or _probed(world, service, port, pods, last)
        stable: Pool = {}
        canary: Pool = {}
        for pod in pods:
            is_canary = splits and pod.labels[ROLLOUT_HASH_LABEL] == splits.canary
            (canary if is_canary else stable)[pod.uid] = pod.address_of(port.target)
        yield Route(
            service.ref,
            Listener(port.port, port.node_port, protocol, kept),
            public=service.spec.service_type != "ClusterIP",
            stable=stable,
            canary=canary if splits else None,
            share=share if steering else None,
            headers=splits.routes if splits and protocol == "HTTP" else (),
            holds=any(sleepers(world, service)),
        )


def _declared(port: ServicePort) -> Literal["HTTP", "TCP"] | None:
    if port.app_protocol:
        return "HTTP" if port.app_protocol.lower().rpartition("/")[2] in _HTTP_WORDS else "TCP"
    for name in (port.name, str(port.target)):
        words = set(name.split("-"))
        if words & _OTHER_WORDS:
            return "TCP"
        if words & _HTTP_WORDS:
            return "HTTP"
    return None


def _probed(
    world: World, service: Service, port: ServicePort, pods: Sequence[Pod], last: Listener | None
) -> Literal["HTTP", "TCP"]:
    specs = [pod.template.spec for pod in pods]
    if not specs:
        # With no pod to go by, it stays as it was, or follows the pods that are to come.
        if last and last.protocol == "HTTP":
            return "HTTP"
        specs = [
            template.spec
            for each in (*world.all(Workload), *world.all(LaunchConfiguration))
            if each.namespace == service.namespace
            and (template := template_of(world, each))
            and service.selects(template.metadata.labels)
        ]
    return "HTTP" if any(_has_http_probe(spec, port.target) for spec in specs) else "TCP"


def _has_http_probe(spec: PodSpec, target: int | str) -> bool:
    """On that very port: a database with a sidecar that is probed over HTTP speaks none itself."""
    return any(
        get.scheme == "HTTP"
        and (spec.has_only_its_own_port or spec.port_number(get.port) == spec.port_number(target))
        for c in spec.containers
        for probe in (c.readiness_probe, c.liveness_probe, c.startup_probe)
        if probe and (get := probe.http_get)
    )
