"""Service."""

from typing import Literal, Self

from msgspec import field
from msgspec.structs import replace

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.kinds.pod.probes import port_number, port_or_name
from tidelog.shared.manifests.metadata import Body, dns_label, labels
from tidelog.shared.manifests.struct_reader import dropped, ignored, rules
from tidelog.shared.manifests.values import integer, list_of, or_empty, text, unique
from tidelog.shared.model.base import Labels, Value
from tidelog.shared.model.network.service import (
    MANAGED_BY_ANNOTATION,
    ROLLOUT_HASH_LABEL,
    ServicePort,
    ServiceSpec,
)


class _Port(Value, kw_only=True):
    name: str = ""
    protocol: Literal["TCP", "UDP", "SCTP"] = "TCP"
    app_protocol: str = ""
    port: int
    target_port: int | str | None = None
    node_port: int | None = None


class _ServiceFields(Value):
    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = "ClusterIP"
    cluster_ip: str = field(default="", name="clusterIP")
    selector: Labels = {}
    ports: tuple[_Port, ...] = ()


class Service(Body):
    spec: _ServiceFields

    def to_spec(self) -> ServiceSpec:
        ports = (
            ServicePort(p.port, p.name, p.target_port, p.node_port, p.app_protocol)
            for p in self.spec.ports
            if p.protocol == "TCP"
        )
        return ServiceSpec(
            self.spec.selector, tuple(ports), self.spec.type, bool(self.spec.cluster_ip)
        )

    @classmethod
    def from_spec(cls, spec: ServiceSpec) -> Self:
        ports = (
            _Port(
                name=p.name,
                app_protocol=p.app_protocol,
                port=p.port,
                target_port=p.target_port,
                node_port=p.node_port,
            )
            for p in spec.ports
        )
        cluster_ip = "None" if spec.headless else ""
        return cls(_ServiceFields(spec.service_type, cluster_ip, spec.selector, tuple(ports)))


def _check_source_ranges(at: Place) -> None:
    ranges = {each.strip() for each in list_of(text)(at)}
    if ranges and "0.0.0.0/0" not in ranges:
        raise ValueError("is not supported. Limit who can connect with a firewall, and remove it")


def _cluster_ip(at: Place) -> str:
    """Any clusterIP but None was assigned by a server, and is dropped."""
    return "None" if at.text == "None" else ""


def _check_port(port: _Port, at: Place) -> None:
    if port.protocol != "TCP":
        at["protocol"].warn(
            f"this port is left out: the router carries only TCP, not {port.protocol}. "
            "Reach a pod at its own address instead"
        )


def _check_fields(spec: _ServiceFields, at: Place) -> None:
    ports = spec.ports
    unique(at["ports"], [p.name for p in ports], "name")
    for key, numbers in (
        ("port", [p.port if p.protocol == "TCP" else None for p in ports]),
        ("nodePort", [p.node_port if p.protocol == "TCP" else None for p in ports]),
    ):
        unique(at["ports"], [str(number or "") for number in numbers], key)
    if not ports and not spec.cluster_ip:
        at["ports"].error("is required. Add one, such as [{name: http, port: 8080}]")
    if not spec.selector:
        at["selector"].warn(
            "is empty, so this Service reaches no pod: Tidelog has no Endpoints to fill by hand. "
            "Give it its pods' labels"
        )


def _without_rollout_hash(service: Service, at: Place) -> Service | None:
    """Drop the hash that a Rollout adds to the selector, or re-applying would pin that revision."""
    if not at["metadata"]["annotations"][MANAGED_BY_ANNOTATION].given:
        return None
    selector = {k: v for k, v in service.spec.selector.items() if k != ROLLOUT_HASH_LABEL}
    return Service(replace(service.spec, selector=selector))


rules(
    _Port,
    {
        "name": or_empty(dns_label),
        "port": port_number,
        # A server writes 0 for these when they are not set.
        "targetPort": lambda at: None if text(at) in {"0", ""} else port_or_name(at),
        "nodePort": lambda at: integer(0, 65535)(at) or None,
    },
    finish=_check_port,
)
rules(
    _ServiceFields,
    {"clusterIP": _cluster_ip, "selector": labels},
    others=dropped("clusterIPs externalName healthCheckNodePort allocateLoadBalancerNodePorts")
    | dropped("ipFamilies")
    | ignored("ipFamilyPolicy", "a Service listens on IPv4", unless="SingleStack")
    | ignored("sessionAffinity", "each request goes to the least busy pod", unless="None")
    | ignored("sessionAffinityConfig", "each request goes to the least busy pod")
    | ignored(
        "externalTrafficPolicy internalTrafficPolicy trafficDistribution topologyKeys",
        "traffic goes to the pods of every host",
        unless="Cluster",
    )
    | ignored("externalIPs loadBalancerIP loadBalancerClass", "it listens on the router's host")
    | ignored("publishNotReadyAddresses", "only ready pods get traffic", unless=False)
    | {"loadBalancerSourceRanges": _check_source_ranges},
    finish=_check_fields,
)
rules(Service, finish=_without_rollout_hash)
