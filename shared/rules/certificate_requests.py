"""Which certificates the Ingresses ask Tidelog to order."""

from dataclasses import dataclass
from operator import attrgetter

from tidelog.shared.model.base import Target
from tidelog.shared.model.config.resources import Issued, Secret
from tidelog.shared.model.network.certificate_order import Order
from tidelog.shared.model.network.ingress import Ingress
from tidelog.shared.model.network.ingress_annotations import asks_for_certificates
from tidelog.shared.model.world import World


@dataclass(frozen=True)
class Request:
    """Ingresses that name the same Secret share one certificate, for all their hosts."""

    namespace: str
    name: str
    secret: Secret | None
    ingresses: list[Ingress]
    hosts: tuple[str, ...]

    @property
    def order(self) -> Order | None:
        orders = filter(None, (each.orders.get(self.name) for each in self.ingresses))
        return max(orders, key=attrgetter("time"), default=None)

    @property
    def issued(self) -> Issued | None:
        """The certificate that Tidelog has stored, if it covers all the hosts."""
        issued = self.secret.spec.issued if self.secret else None
        return issued if issued and set(self.hosts) <= set(issued.hosts) else None

    @property
    def is_users_secret(self) -> bool:
        """Tidelog never overwrites a Secret that it did not make."""
        return self.secret is not None and self.secret.spec.issued is None


def requested_hosts(ingress: Ingress) -> dict[str, list[str]]:
    """By the Secret's name. Wildcards are left out, as HTTP-01 cannot validate them."""
    found: dict[str, list[str]] = {}
    if asks_for_certificates(ingress.annotations):
        for tls in ingress.spec.tls:
            for host in ingress.spec.hosts_of(tls):
                if tls.secret_name and not host.startswith("*"):
                    found.setdefault(tls.secret_name, []).append(host)
    return found


def request_for(world: World, namespace: str, name: str) -> Request | None:
    target, ingresses, hosts = Target("Secret", name), [], set[str]()
    for ingress in sorted(
        world.referrers_by_name(Ingress, namespace, target), key=attrgetter("uid")
    ):
        if own := requested_hosts(ingress).get(name):
            ingresses.append(ingress)
            hosts.update(own)
    secret = world.find(Secret, namespace, target)
    return Request(namespace, name, secret, ingresses, tuple(sorted(hosts))) if hosts else None


def thumbprints(ingress: Ingress) -> dict[str, str]:
    """The hosts whose challenges the routers answer, each with the account to answer for."""
    if not ingress.orders:
        return {}
    requested = requested_hosts(ingress)
    return {
        host: order.thumbprint
        for order in sorted(ingress.orders.values(), key=attrgetter("time"))
        for host in requested.get(order.secret, ())
    }
