"""An Ingress: HTTP routes from hosts and paths to Services, and the hosts' certificates."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tidelog.shared.model.base import IndexKey, Instant, Labels, Resource, Spec, Target, Value
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.network import ingress_annotations
from tidelog.shared.model.network.certificate_order import Order
from tidelog.shared.model.network.service import ServicePort, ServiceSpec

ANY_HOST = ""
TLS_SECRET_TYPE = "kubernetes.io/tls"  # noqa: S105
TLS_CERTIFICATE, TLS_KEY = "tls.crt", "tls.key"

PathType = Literal["Exact", "Prefix", "ImplementationSpecific"]
Match = Literal["Exact", "Prefix", "Regex"]

_REGEX_SYNTAX = re.compile(r"[\\^$*+?()\[\]{}|]")


class IngressBackend(Value):
    service: str
    port: int | str
    """The number or the name of one of the Service's ports."""

    def __str__(self) -> str:
        return f"{self.service}:{self.port}"

    def port_in(self, service: ServiceSpec) -> ServicePort | None:
        # AWS's load balancer takes this name to mean that a Rollout chooses the backend.
        first = service.ports[0] if self.port == "use-annotation" and service.ports else None
        return next((each for each in service.ports if self.port in {each.port, each.name}), first)


class IngressPath(Value):
    path: str
    path_type: PathType
    backend: IngressBackend

    def match(self, annotations: Labels) -> Match:
        if ingress_annotations.uses_regex(annotations) and _REGEX_SYNTAX.search(self.path):
            return "Regex"
        return "Exact" if self.path_type == "Exact" else "Prefix"


class IngressRule(Value):
    host: str = ANY_HOST
    paths: tuple[IngressPath, ...] = ()


class IngressTls(Value):
    hosts: tuple[str, ...] = ()
    secret_name: str = ""


class RouteKey(NamedTuple):
    """The requests that a path claims. No two routes may have the same key."""

    host: str
    match: Match
    path: str
    """A prefix has no trailing slash, so the root's is empty."""

    def __str__(self) -> str:
        return f"{self.host or '*'}{self.path or '/'} ({self.match})"


class IngressRoute(NamedTuple):
    key: RouteKey
    backend: IngressBackend
    field: str
    """Where the manifest has it."""


class IngressSpec(Spec):
    rules: tuple[IngressRule, ...] = ()
    tls: tuple[IngressTls, ...] = ()
    default_backend: IngressBackend | None = None
    class_name: str = ""

    def routes(self, annotations: Labels) -> Iterator[IngressRoute]:
        for rule_index, rule in enumerate(self.rules):
            for index, each in enumerate(rule.paths):
                match = each.match(annotations)
                path = each.path.rstrip("/") if match == "Prefix" else each.path
                field = f"spec.rules[{rule_index}].http.paths[{index}]"
                yield IngressRoute(RouteKey(rule.host, match, path), each.backend, field)

    @property
    def hosts(self) -> tuple[str, ...]:
        """Every host that it names, in rules or for TLS."""
        named = (*(rule.host for rule in self.rules), *(h for tls in self.tls for h in tls.hosts))
        return tuple(host for host in dict.fromkeys(named) if host)

    @property
    def claimed_hosts(self) -> tuple[str, ...]:
        """Its hosts, and ANY_HOST if it takes requests for hosts that nobody names."""
        catches_all = self.default_backend or any(not rule.host for rule in self.rules)
        return (*self.hosts, ANY_HOST) if catches_all else self.hosts

    @property
    def backends(self) -> tuple[IngressBackend, ...]:
        named = (
            *(path.backend for rule in self.rules for path in rule.paths),
            self.default_backend,
        )
        return tuple(backend for backend in dict.fromkeys(named) if backend)

    def hosts_of(self, tls: IngressTls) -> tuple[str, ...]:
        """An entry that names no host is for all of them."""
        return tls.hosts or self.hosts


class CertificateStatus(Value):
    """What a router found in the Secret of one entry of `spec.tls`."""

    secret: str
    hosts: tuple[str, ...]
    state: Literal["Pending", "Valid", "Invalid"]
    """Pending while there is no such Secret."""
    expires: Instant | None = None
    issuer: str = ""
    message: str = ""

    def state_at(self, now: Instant) -> str:
        expired = self.state == "Valid" and self.expires is not None and self.expires <= now
        return "Expired" if expired else self.state

    def __str__(self) -> str:
        name = f"the certificate in Secret/{self.secret}"
        if self.state == "Valid":
            but = f", but {self.message}" if self.message else ""
            return f"{name} is valid until {timestamp(self.expires or 0)}{but}"
        return f"{name} is {'pending' if self.state == 'Pending' else 'refused'}: {self.message}"


class IngressStatus(Value):
    """The state of an Ingress on one router."""

    address: str | None = None
    https_address: str | None = None
    problems: tuple[str, ...] = ()
    certificates: tuple[CertificateStatus, ...] = ()


class Ingress(Resource, kw_only=True):
    spec: IngressSpec
    routers: dict[str, IngressStatus] = {}
    orders: dict[str, Order] = {}
    """By the Secret's name."""

    @property
    def routes(self) -> Iterator[IngressRoute]:
        return self.spec.routes(self.annotations)

    def uses(self) -> tuple[Target, ...]:
        services = (Target("Service", backend.service) for backend in self.spec.backends)
        secrets = (Target("Secret", tls.secret_name) for tls in self.spec.tls if tls.secret_name)
        return tuple(dict.fromkeys((*services, *secrets)))

    def index_keys(self) -> list[IndexKey]:
        protocol = ingress_annotations.backend_protocol(self.annotations)
        return [
            *super().index_keys(),
            *(("ingress", host) for host in index_hosts(self.spec)),
            *(("backend", self.namespace, str(each), protocol) for each in self.spec.backends),
        ]

    def index_keys_may_differ(self, old: "Ingress") -> bool:
        return super().index_keys_may_differ(old) or self.annotations is not old.annotations


def wildcard_of(host: str) -> str:
    """The wildcard that matches a host. That of a wildcard is itself."""
    return f"*.{host.partition('.')[2]}"


def hosts_under(wildcard: str) -> str:
    """The index's name for all the hosts that a wildcard matches."""
    return wildcard.removeprefix("*")


def index_hosts(spec: IngressSpec) -> list[str]:
    domains = (hosts_under(wildcard_of(host)) for host in spec.hosts)
    return list(dict.fromkeys((*spec.claimed_hosts, *domains)))
