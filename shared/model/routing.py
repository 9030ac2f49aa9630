"""A Service: one address for whichever pods are ready."""

from typing import Literal

from tidelog.shared.model.base import EventId, Labels, Ref, Resource, Spec, Value

ROLLOUT_HASH_LABEL = "rollouts-pod-template-hash"


class ServicePort(Value):
    port: int
    name: str = ""
    target_port: int | str | None = None
    node_port: int | None = None
    app_protocol: str = ""


class ServiceSpec(Spec):
    selector: Labels
    ports: tuple[ServicePort, ...]
    service_type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = "ClusterIP"


class HeaderMatch(Value):
    header: str
    how: Literal["exact", "prefix", "regex"]
    value: str


class HeaderRoute(Value):
    """A request that meets every match goes to the canary."""

    name: str
    matches: tuple[HeaderMatch, ...]


class Steering(Value):
    """A Rollout's hold on a Service. It is kept apart from the spec, so an apply leaves it be."""

    rollout: Ref
    version: str
    """The template hash that is added to the selector."""
    canary: str | None = None
    """The hash of a second version, which gets `weight` in every `out_of` requests."""
    weight: int = 0
    out_of: int = 100
    routes: tuple[HeaderRoute, ...] = ()


class Service(Resource, kw_only=True):
    spec: ServiceSpec
    steering: Steering | None = None
    steered_by: EventId | None = None

    @property
    def selector(self) -> Labels:
        version = {ROLLOUT_HASH_LABEL: self.steering.version} if self.steering else {}
        return self.spec.selector | version
