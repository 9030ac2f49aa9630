"""Where the traffic of each port of a Service should go. No I/O."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from tidelog.shared.model.base import Ref, Uid
from tidelog.shared.model.compute.launch_template import LaunchTemplate
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import PodSpec
from tidelog.shared.model.compute.template_lookup import template_of
from tidelog.shared.model.network.service import (
    HOST_PORT,
    ROLLOUT_HASH_LABEL,
    HeaderRoute,
    Listener,
    Service,
    ServicePort,
)
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import STICKY, LaunchConfiguration, Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.replacements import workloads_with_gaps
from tidelog.shared.rules.scale_to_zero import wakeable_workloads

FULL_SHARE = 1_000_000
"""All of the traffic, as a share."""

_HTTP_WORDS = {"http", "ws"}
_HTTP2_WORDS = {"grpc", "h2c"}
_OTHER_WORDS = {"tcp", "tls", "https", "wss", "http2"}
_INGRESS_PROTOCOLS = ("GRPCS", "HTTPS", "GRPC", "HTTP")
"""If Ingresses disagree about a port, the first of these wins."""

_Declared = Literal["HTTP", "HTTP2", "TCP"] | None

Pool = dict[Uid, str | None]
"""Pods, each with the address of the target port, if it has that port."""


@dataclass(frozen=True)
class Route:
    service: Ref
    listener: Listener
    """The requested listener, with the host port that it was given before, if any."""
    public: bool
    stable: Pool
    canary: Pool | None = None
    """None unless a Rollout splits the traffic."""
    share: int | None = None
    """The canary's share, out of FULL_SHARE. None unless a Rollout controls the Service."""
    headers: tuple[HeaderRoute, ...] = ()
    holds_requests: bool = False
    """Whether a request that finds no pod is held, while one is woken or replaced."""
    sticky: bool = False
    """Whether a cookie keeps each browser on one side of the split."""
    disconnect: tuple[Uid, ...] = ()
    """Pods that are not routed to any more, and whose remaining connections are to be closed."""
    http2: bool = False
    """Whether its pods speak HTTP/2 without TLS, as gRPC servers do."""
    part: Literal["", "front", "h2"] = ""
    """HAProxy serves an HTTP/2 port as two routes. See `parts` in haproxy/config.py."""
    ingress: str = ""
    """The backend protocol, if an Ingress names this port."""
    port_name: str = ""
    random_port: bool = False
    """Whether to pick a host port even if the Service's own port number is free."""

    @property
    def name(self) -> str:
        """It contains no user text, so it is safe in configuration, commands and file names."""
        return f"{self.service.uid}-{self.listener.port}{'h2' if self.part == 'h2' else ''}"


def routes_of(world: World, router: str, service: Service, pods: Sequence[Pod]) -> Iterator[Route]:
    """`pods` are those that the router may send to."""
    steering = service.steering
    split = steering if len(service.selectors) > 1 else None
    share = round(FULL_SHARE * split.weight / split.out_of) if split else 0
    known = {listener.port: listener for listener in service.listeners.get(router, ())}
    for port in service.spec.ports:
        last = known.get(port.port)
        kept = last.kept if last and last.node_port == port.node_port else None
        ingress = _ingress_protocol(world, service, port)
        declared = _declared_protocol(port, ingress)
        protocol = "HTTP" if declared == "HTTP2" else declared
        protocol = protocol or _protocol_from_probes(world, service, port, pods, last)
        stable: Pool = {}
        canary: Pool = {}
        for pod in pods:
            is_canary = split and pod.labels[ROLLOUT_HASH_LABEL] == split.canary
            (canary if is_canary else stable)[pod.uid] = pod.address_of(port.target)
        yield Route(
            service.ref,
            Listener(port.port, port.node_port, protocol, kept),
            public=service.spec.service_type != "ClusterIP",
            stable=stable,
            canary=canary if split else None,
            share=share if steering else None,
            headers=split.routes if split and protocol == "HTTP" else (),
            holds_requests=any(wakeable_workloads(world, service))
            or any(workloads_with_gaps(world, service)),
            http2=declared == "HTTP2",
            ingress=ingress,
            port_name=port.name,
            random_port=service.annotations.get(HOST_PORT) == "random",
            sticky=protocol == "HTTP" and _is_sticky(world, service),
        )


def _is_sticky(world: World, service: Service) -> bool:
    rollout = world.get(Deployment, service.steering.rollout.uid) if service.steering else None
    if rollout is None or rollout.annotations.get(STICKY) != "cookie":
        return False
    return service.name in rollout.spec.split_services


def _ingress_protocol(world: World, service: Service, port: ServicePort) -> str:
    for protocol in _INGRESS_PROTOCOLS:
        if any(world.is_ingress_backend(service, p, protocol) for p in (port.port, port.name)):
            return "HTTPS" if (protocol, port.app_protocol) == ("HTTP", "https") else protocol
    return ""


def _declared_protocol(port: ServicePort, ingress: str) -> _Declared:
    """What an Ingress needs comes before what the Service says."""
    if ingress in {"HTTPS", "GRPCS"}:
        return "TCP"
    own = _own_protocol(port)
    if ingress == "GRPC" or own == "HTTP2":
        return "HTTP2"
    return "HTTP" if ingress else own


def _own_protocol(port: ServicePort) -> _Declared:
    if name := port.app_protocol.lower().rpartition("/")[2]:
        return "HTTP2" if name in _HTTP2_WORDS else "HTTP" if name in _HTTP_WORDS else "TCP"
    for name in (port.name, str(port.target)):
        words = set(name.split("-"))
        if words & _OTHER_WORDS or {"grpc", "web"} <= words:
            return "TCP"
        if words & _HTTP2_WORDS:
            return "HTTP2"
        if words & _HTTP_WORDS:
            return "HTTP"
    return None


def _protocol_from_probes(
    world: World, service: Service, port: ServicePort, pods: Sequence[Pod], last: Listener | None
) -> Literal["HTTP", "TCP"]:
    specs = [pod.template.spec for pod in pods]
    if not specs:
        # With no pods, an HTTP listener stays HTTP. Otherwise the pod templates decide.
        if last and last.protocol == "HTTP":
            return "HTTP"
        specs = [
            template.spec
            for cls in (Workload, LaunchConfiguration, LaunchTemplate)
            for each in world.all(cls)
            if each.namespace == service.namespace
            and (template := template_of(world, each))
            and service.selects(template.metadata.labels)
        ]
    return "HTTP" if any(_has_http_probe(spec, port.target) for spec in specs) else "TCP"


def _has_http_probe(spec: PodSpec, target: int | str) -> bool:
    """Only a probe on the target port counts: a TCP database may have an HTTP-probed sidecar."""
    return any(
        get.scheme == "HTTP"
        and (spec.has_only_its_own_port or spec.port_number(get.port) == spec.port_number(target))
        for c in spec.long_running
        for probe in (c.readiness_probe, c.liveness_probe, c.startup_probe)
        if probe and (get := probe.http_get) and not get.host
    )
