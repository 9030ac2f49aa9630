"""What the views of an Ingress say about the certificates that Tidelog orders for it."""

from collections.abc import Iterator
from typing import NamedTuple

from tidelog.shared.model.common.formatting import count, timestamp
from tidelog.shared.model.network.ingress import Ingress
from tidelog.shared.model.world import World
from tidelog.shared.rules.certificate_requests import Request, request_for, requested_hosts


class OrderState(NamedTuple):
    reason: str
    message: str
    is_problem: bool = False


def order_states(world: World, ingress: Ingress) -> Iterator[tuple[str, OrderState]]:
    """Each with its Secret's name."""
    for name in requested_hosts(ingress):
        if request := request_for(world, ingress.namespace, name):
            yield name, _state(request)


def _state(request: Request) -> OrderState:
    secret, order, issued = f"Secret/{request.name}", request.order, request.issued
    if request.is_users_secret:
        remedy = "Delete it to have a certificate ordered"
        return OrderState("NotRenewed", f"Tidelog did not make {secret}, so leaves it. {remedy}")
    # An order for a host that has since been removed no longer matters.
    if order and (order.hosts == request.hosts or not issued):
        if order.state == "Ordering":
            message = f"{secret} has been on order from {order.directory} since"
            return OrderState("Ordering", f"{message} {timestamp(order.time)}")
        if order.state == "Failed":
            failed = f"the order for {secret} failed ({count(order.attempts, 'attempt')})"
            retry = f"The next is at {timestamp(order.retry_at)}"
            return OrderState("OrderFailed", f"{failed}: {order.error}. {retry}", is_problem=True)
    if issued:
        return OrderState("Issued", f"{secret} is due for renewal at {timestamp(issued.renew_at)}")
    remedy = "Tidelog orders it once it runs with `up --acme letsencrypt`, and the Ingress listens"
    return OrderState("NotOrdered", f"{secret} is not ordered yet. {remedy}", is_problem=True)
