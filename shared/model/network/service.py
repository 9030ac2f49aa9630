"""A Service: one address for whichever pods are ready."""

import re
from typing import Literal

from tidelog.shared.model.base import EventId, IndexKey, Labels, Ref, Resource, Spec, Value

ROLLOUT_HASH_LABEL = "rollouts-pod-template-hash"
MANAGED_BY_ANNOTATION = "argo-rollouts.argoproj.io/managed-by-rollouts"
ALIASES = "tidelog.io/aliases"
"""An annotation that lists more names, by commas. They need not be DNS labels."""
ALIAS = re.compile(r"(?=.{1,128}$)[-\w]{1,63}(?:\.[-\w]{1,63})*", re.ASCII)
_MAX_ALIASES = 20
HOST_PORT = "tidelog.io/host-port"
"""With the value `random`, a port that has no nodePort leaves its number free on the host."""


class ServicePort(Value):
    port: int
    name: str = ""
    target_port: int | str | None = None
    node_port: int | None = None
    app_protocol: str = ""

    @property
    def target(self) -> int | str:
        return self.target_port or self.port


class ServiceSpec(Spec):
    selector: Labels
    ports: tuple[ServicePort, ...]
    service_type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = "ClusterIP"
    headless: bool = False
    """`clusterIP: None`. With no ports, its name resolves to its pods themselves."""


class HeaderMatch(Value):
    header: str
    how: Literal["exact", "prefix", "regex"]
    value: str


class HeaderRoute(Value):
    """A request that meets every match goes to the canary."""

    name: str
    matches: tuple[HeaderMatch, ...]


class Steering(Value):
    """How a Rollout routes a Service's traffic. It is not in the spec, so an apply keeps it."""

    rollout: Ref
    version: str
    """The template hash that is added to the selector."""
    canary: str | None = None
    """The hash of a second version, which gets `weight` in every `out_of` requests."""
    weight: int = 0
    out_of: int = 100
    routes: tuple[HeaderRoute, ...] = ()


class Listener(Value):
    """The state of one of a Service's ports on one router."""

    port: int
    node_port: int | None = None
    protocol: Literal["HTTP", "TCP"] = "TCP"
    kept: int | None = None
    """The host port assigned to it. If that is in use, it waits for it and picks no other."""
    address: str | None = None
    """Where clients reach it. None while it does not listen, or serves only its host's pods."""
    problem: str = ""
    internal_address: str | None = None
    """Where its host's process pods and Tidelog's services reach it, if not at `address`."""

    @property
    def local_address(self) -> str | None:
        return self.internal_address or self.address

    @property
    def is_local_only(self) -> bool:
        """Whether it serves only its host's pods, and so is no address for a client."""
        return self.address is None and self.internal_address is not None

    def __str__(self) -> str:
        if self.local_address is None:
            return f"port {self.port} does not listen: {self.problem}"
        but = f", but {self.problem}" if self.problem else ""
        where = self.address or f"{self.internal_address}, for that host's pods"
        return f"port {self.port} listens for {self.protocol} at {where}{but}"


class Service(Resource, kw_only=True):
    spec: ServiceSpec
    steering: Steering | None = None
    steered_by: EventId | None = None
    listeners: dict[str, tuple[Listener, ...]] = {}
    """By router."""

    @property
    def names(self) -> tuple[str, ...]:
        """What Docker pods call it."""
        aliases = self.annotations.get(ALIASES, "").replace(",", " ").split()[:_MAX_ALIASES]
        return self.name, *filter(ALIAS.fullmatch, aliases)

    @property
    def selector(self) -> Labels:
        version = {ROLLOUT_HASH_LABEL: self.steering.version} if self.steering else {}
        return self.spec.selector | version

    @property
    def selectors(self) -> list[Labels]:
        """One for each version that may get traffic. An empty selector selects nothing."""
        if not self.spec.selector:
            return []
        if self.steering and self.steering.canary not in {None, self.steering.version}:
            return [self.selector, self.selector | {ROLLOUT_HASH_LABEL: self.steering.canary or ""}]
        return [self.selector]

    def local_address(self, router: str, port: int) -> str | None:
        """Where a process on the router's host reaches one of its ports."""
        own = (each for each in self.listeners.get(router, ()) if each.port == port)
        return next((each.local_address for each in own), None)

    def selects(self, labels: Labels) -> bool:
        return any(selector.items() <= labels.items() for selector in self.selectors)

    def index_keys(self) -> list[IndexKey]:
        firsts = (("selects", self.namespace, *min(each.items())) for each in self.selectors)
        return [*super().index_keys(), *firsts]

    def index_keys_may_differ(self, old: "Service") -> bool:
        return super().index_keys_may_differ(old) or self.steering is not old.steering
