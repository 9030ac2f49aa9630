"""Events that a router writes as it orders a certificate for an Ingress."""

from msgspec.structs import replace

from tidelog.shared.model.base import Stamp
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.network.certificate_order import Order
from tidelog.shared.model.network.ingress import Ingress


class _OrderEvent(Event[Ingress]):
    order: Order
    replaces: Order | None = None

    def change(self, ingress: Ingress, at: Stamp) -> Ingress:
        # Two routers may start an order at once. The first in the log wins, and the other reads
        # that back and stands down.
        if ingress.orders.get(self.order.secret) != self.replaces:
            return ingress
        orders = ingress.orders | {self.order.secret: self.order}
        return replace(ingress, orders=orders, because=at.id)


class CertificateOrdered(_OrderEvent):
    """Written before the authority is asked, so that an attempt counts even if the router dies."""

    def words(self) -> str:
        order = self.order
        hosts = ", ".join(order.hosts)
        return f"On {order.router}, ordering a certificate for {hosts} from {order.directory}."


class CertificateIssued(_OrderEvent):
    def words(self) -> str:
        return f"A new certificate is in Secret/{self.order.secret}."


class CertificateOrderFailed(_OrderEvent):
    def words(self) -> str:
        order = self.order
        retry = f"The next attempt is at {timestamp(order.retry_at)}"
        return f"The order for Secret/{order.secret} failed: {order.error}. {retry}."

    @property
    def is_warning(self) -> bool:
        return True


Events = CertificateIssued | CertificateOrdered | CertificateOrderFailed
