"""Ingresses: a route has one Ingress, and a host has one namespace."""

from collections.abc import Iterator

from tidelog.services.registry.kinds.base import KindRules
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.base import Target
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.document import Document
from tidelog.shared.model.network import ingress_annotations
from tidelog.shared.model.network.ingress import (
    ANY_HOST,
    Ingress,
    IngressSpec,
    hosts_under,
    wildcard_of,
)
from tidelog.shared.model.network.service import ServiceSpec


class IngressRules(KindRules[Ingress, IngressSpec]):
    def errors(self, plan: Plan, document: Document, spec: IngressSpec) -> Iterator[Finding]:
        for field, host in _host_fields(spec):
            if owner := _other_owner(plan, document, host):
                other, its_host = owner
                taken = f"{its_host} belongs to the namespace {other.namespace}"
                yield field, f"{taken} (Ingress/{other.name}). Use that namespace, or another host"
        rivals = {
            (other.namespace, other.name): (other, its)
            for host in spec.claimed_hosts
            for other, its in _others(plan, document, host)
        }
        # A host of another namespace was reported above.
        claimed = {
            route.key: other
            for other, its in rivals.values()
            for route in its.routes(other.annotations)
            if other.namespace == document.namespace or route.key.host == ANY_HOST
        }
        for route in spec.routes(document.annotations):
            if rival := claimed.get(route.key):
                problem = f"{_name(rival)} also routes {route.key}"
                yield f"{route.field}.path", f"{problem}. Remove it from one of them"
        if not spec.rules:
            for other, its in _others(plan, document, ANY_HOST):
                if not its.rules:
                    yield "spec.defaultBackend", f"{_name(other)} is the default. Remove one"

    def warnings(self, plan: Plan, document: Document, spec: IngressSpec) -> Iterator[Finding]:
        yield from _backend_warnings(plan, document, spec)
        yield from _tls_warnings(plan, document, spec)
        hosts = plan.world.all(Host)
        is_first = next(d for d in plan.documents if d.kind == "Ingress") is document
        if is_first and hosts and not any(host.spec.public_ingress for host in hosts):
            advice = "For other machines, start Tidelog with `up --ingress-address 0.0.0.0`"
            yield "", f"Ingresses listen on loopback (127.0.0.1) only. {advice}"


def _name(ingress: Document | Ingress) -> str:
    return f"Ingress/{ingress.name} in the namespace {ingress.namespace}"


def _host_fields(spec: IngressSpec) -> Iterator[tuple[str, str]]:
    for index, rule in enumerate(spec.rules):
        if rule.host:
            yield f"spec.rules[{index}].host", rule.host
    for index, tls in enumerate(spec.tls):
        yield from ((f"spec.tls[{index}].hosts[{n}]", host) for n, host in enumerate(tls.hosts))


def _others(
    plan: Plan, document: Document, host: str
) -> Iterator[tuple[Document | Ingress, IngressSpec]]:
    """The other Ingresses that would be indexed under a host after the apply."""
    for other in plan.ingresses(host):
        if other is not document and isinstance(other.spec, IngressSpec):
            yield other, other.spec


def _other_owner(
    plan: Plan, document: Document, host: str
) -> tuple[Document | Ingress, str] | None:
    """An Ingress of another namespace with a host that overlaps this one, and that host."""
    wildcard = wildcard_of(host)
    for key in (hosts_under(host),) if host == wildcard else (host, wildcard):
        for other, its in _others(plan, document, key):
            if other.namespace != document.namespace:
                for each in its.hosts:
                    if each in {host, wildcard} or wildcard_of(each) == host:
                        return other, each
    return None


def _backend_warnings(plan: Plan, document: Document, spec: IngressSpec) -> Iterator[Finding]:
    fields = {route.backend: f"{route.field}.backend" for route in spec.routes({})}
    for backend in spec.backends:
        target = Target("Service", backend.service)
        service = next(plan.specs(document.namespace, target), None)
        if not isinstance(service, ServiceSpec):
            problem = plan.not_found(document.namespace, target)
        elif not backend.port_in(service):
            problem = f"{target} has no port {backend.port}"
        else:
            continue
        yield fields.get(backend, "spec.defaultBackend"), f"{problem}. Its requests get a 503"


def _tls_warnings(plan: Plan, document: Document, spec: IngressSpec) -> Iterator[Finding]:
    will_be_issued = ingress_annotations.asks_for_certificates(document.annotations)
    if will_be_issued and not spec.tls:
        yield "metadata.annotations", "no certificate is ordered. Add spec.tls, with a secretName"
    for index, tls in enumerate(spec.tls):
        if will_be_issued and any(host.startswith("*") for host in spec.hosts_of(tls)):
            problem = "a wildcard is left out of the order, as HTTP-01 cannot validate it"
            yield f"spec.tls[{index}]", f"{problem}. Name each host, or supply a Secret"
        if will_be_issued and not tls.secret_name:
            yield f"spec.tls[{index}]", "no certificate is ordered for it. Add a secretName"
        if not tls.secret_name:
            continue
        field, secret = f"spec.tls[{index}].secretName", Target("Secret", tls.secret_name)
        if not will_be_issued and not plan.has(document.namespace, secret):
            problem = plan.not_found(document.namespace, secret)
            yield field, f"{problem}. Until there is, clients get a self-signed certificate"
        for host in spec.hosts_of(tls):
            for other, its in _others(plan, document, host):
                secrets = {each.secret_name for each in its.tls if host in its.hosts_of(each)}
                if secrets - {tls.secret_name, ""}:
                    problem = f"Ingress/{other.name} names another Secret for {host}"
                    yield field, f"{problem}. That of the older Ingress is served"
