"""Ingress."""

from collections.abc import Iterator
from functools import cached_property

from tidelog.services.gateway.views.certificate_orders import OrderState, order_states
from tidelog.services.gateway.views.page import Page, field, optional, table
from tidelog.services.gateway.views.view import (
    Cells,
    Finding,
    Json,
    View,
    condition,
    without_blanks,
)
from tidelog.services.replay.history import History
from tidelog.shared.model.base import Target
from tidelog.shared.model.common.formatting import count, timestamp
from tidelog.shared.model.network.ingress import (
    CertificateStatus,
    Ingress,
    IngressBackend,
    IngressStatus,
)
from tidelog.shared.model.network.service import Service

_HOSTS_IN_A_ROW = 3


class IngressView(View[Ingress]):
    def status(self) -> Json:
        first = self._first
        problem = "; ".join(message for _, message in self._problems())
        certificates = [
            without_blanks(
                {
                    "secretName": each.secret,
                    "hosts": list(each.hosts),
                    "state": each.state_at(self.now),
                    "notAfter": each.expires and timestamp(each.expires),
                    "issuer": each.issuer,
                    "message": each.message,
                    "order": (order := self._orders.get(each.secret))
                    and {"reason": order.reason, "message": order.message},
                }
            )
            for each in first.certificates
        ]
        routers = [
            without_blanks({"name": name, "address": s.address, "httpsAddress": s.https_address})
            for name, s in self._routers.items()
        ]
        return without_blanks(
            {
                "address": first.address,
                "httpsAddress": first.https_address,
                "message": problem,
                "routers": routers,
                "certificates": certificates,
                "conditions": [condition("Listening", bool(first.address))],
            }
        )

    def row(self) -> tuple[Cells, Cells]:
        spec, first = self.resource.spec, self._first
        hosts = ",".join(spec.hosts[:_HOSTS_IN_A_ROW]) or "*"
        if (more := len(spec.hosts) - _HOSTS_IN_A_ROW) > 0:
            hosts += f" + {more} more..."
        addresses = dict.fromkeys(s.address for s in self._routers.values() if s.address)
        listening = (first.address, first.https_address if spec.tls else None)
        return {
            "CLASS": spec.class_name or "<none>",
            "HOSTS": hosts,
            "ADDRESS": ",".join(addresses) or "<pending>",
            "PORTS": ",".join(each.rpartition(":")[2] for each in listening if each) or "<none>",
            "CERTIFICATES": ",".join(map(self._summary, first.certificates)) or "<none>",
        }, {"MESSAGE": "; ".join(message for _, message in self._problems())}

    def page(self) -> Page:
        ingress, spec = self.resource, self.resource.spec
        routes = (
            (key.host or "*", key.path or "/", key.match, self._backend(backend))
            for key, backend, _ in ingress.routes
        )
        certificates = (
            (
                each.secret,
                ",".join(each.hosts),
                each.state_at(self.now),
                timestamp(each.expires) if each.expires else "",
                each.issuer,
            )
            for each in self._first.certificates
        )
        return [
            field("Ingress Class", spec.class_name),
            *(
                line
                for status in self._routers.values()
                for line in (
                    *optional("Address", status.address),
                    *optional("HTTPS Address", status.https_address),
                )
            ),
            field("Default Backend", spec.default_backend and self._backend(spec.default_backend)),
            *table("Rules", ("Host", "Path", "Type", "Backend"), routes),
            *table("Certificates", ("Secret", "Hosts", "State", "Expires", "Issuer"), certificates),
            *(field("ACME", each.message) for each in self._orders.values() if not each.is_problem),
            *(field("Problem", message) for _, message in self._problems()),
        ]

    def why_not(self, _: History) -> Iterator[Finding]:
        for reason, message in self._problems():
            yield Finding(self.resource, reason, _sentence(message))
        for each in self._first.certificates:
            if not self._certificate_problem(each):
                yield Finding(self.resource, "CertificateValid", _sentence(each), obstacle=False)
        for order in self._orders.values():
            if not order.is_problem:
                yield Finding(self.resource, order.reason, _sentence(order.message), obstacle=False)

    @cached_property
    def _orders(self) -> dict[str, OrderState]:
        return dict(order_states(self.world, self.resource))

    @property
    def _routers(self) -> dict[str, IngressStatus]:
        """Those on lost hosts are stale, and used only if there are no others."""
        routers = dict(sorted(self.resource.routers.items()))
        hosts = {name: self.world.host(name) for name in routers}
        return {name: routers[name] for name, h in hosts.items() if h and not h.lost} or routers

    @property
    def _first(self) -> IngressStatus:
        statuses = self._routers.values()
        return min(statuses, key=lambda status: not status.address, default=IngressStatus())

    def _summary(self, certificate: CertificateStatus) -> str:
        state, expires = certificate.state_at(self.now), certificate.expires
        summary = f"{state}({timestamp(expires)[:10]})" if expires else state
        order = self._orders.get(certificate.secret)
        return f"{summary}/{order.reason}" if order and order.reason != "Issued" else summary

    def _service(self, backend: IngressBackend) -> Service | None:
        return self.world.find(Service, self.resource.namespace, Target("Service", backend.service))

    def _backend(self, backend: IngressBackend) -> str:
        service = self._service(backend)
        if not service or not backend.port_in(service.spec):
            return f"{backend} (not found)"
        return f"{backend} ({count(len(self.world.pods_behind(service)), 'ready pod')})"

    def _problems(self) -> Iterator[tuple[str, str]]:
        """Each with its reason."""
        routers = self._routers
        for name, status in routers.items():
            where = f"on {name}, " if len(routers) > 1 else ""
            yield from (("RouterProblem", where + problem) for problem in status.problems)
        for backend in self.resource.spec.backends:
            service = self._service(backend)
            if not service:
                yield "NoService", f"there is no Service/{backend.service}, so requests get a 503"
            elif not backend.port_in(service.spec):
                yield "NoPort", f"{service.ref} has no port {backend.port}, so requests get a 503"
        for each in dict.fromkeys(c for status in routers.values() for c in status.certificates):
            if problem := self._certificate_problem(each):
                state = each.state_at(self.now)
                yield f"Certificate{'Mismatch' if state == 'Valid' else state}", problem
        yield from ((o.reason, o.message) for o in self._orders.values() if o.is_problem)

    def _certificate_problem(self, certificate: CertificateStatus) -> str:
        if certificate.state_at(self.now) == "Expired":
            when = timestamp(certificate.expires or 0)
            return f"the certificate in Secret/{certificate.secret} expired at {when}"
        return str(certificate) if certificate.message else ""


def _sentence(message: object) -> str:
    text = str(message)
    return f"{text[0].upper()}{text[1:]}."
