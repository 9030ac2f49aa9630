"""When a certificate is ordered, by which router, and how long a failure is waited out. No I/O."""

from msgspec.structs import replace

from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.certificates import (
    CertificateIssued,
    CertificateOrdered,
    CertificateOrderFailed,
)
from tidelog.shared.model.log.host_reports import OrderResult, OrderStart
from tidelog.shared.model.network.certificate_order import Order
from tidelog.shared.model.world import World
from tidelog.shared.rules.certificate_requests import Request, request_for

TAKE_OVER_AFTER: Seconds = 300
"""How long an unfinished order is left to the router that started it."""

# Let's Encrypt allows five failed validations of a host in an hour. These waits allow four.
_AFTER_REFUSAL: tuple[Seconds, ...] = (60, 240, 960, 3600, 4 * 3600)
_AFTER_NO_ANSWER: tuple[Seconds, ...] = (5, 20, 60, 300, 1200, 3600)


def due_at(request: Request, router: str, directory: str) -> Instant | None:
    """When this router should next order the certificate, if ever."""
    listens = any(s.address for each in request.ingresses for s in each.routers.values())
    if request.is_users_secret or not listens:
        return None
    last, issued = request.order, request.issued
    # Otherwise routers with different directories would keep replacing each other's certificates.
    may_switch = last is None or last.router == router
    due = issued.renew_at if issued and (issued.directory == directory or not may_switch) else 0
    return max(due, _held_until(last, request, router, directory) if last else 0)


def _held_until(last: Order, request: Request, router: str, directory: str) -> Instant:
    if last.router == router and last.directory != directory:
        return 0
    if last.state == "Ordering":
        # A router orders one at a time, so its own unfinished order was cut short by a restart.
        own_wait = _back_off(_AFTER_NO_ANSWER, last.attempts)
        return last.time + (own_wait if last.router == router else max(own_wait, TAKE_OVER_AFTER))
    return last.retry_at if last.rate_limited or last.hosts == request.hosts else 0


def start(world: World, given: OrderStart, now: Instant) -> list[AnyEvent]:
    request = request_for(world, given.namespace, given.secret)
    due = due_at(request, given.router, given.directory) if request else None
    if request is None or due is None or due > now:
        return []
    order = Order(
        given.secret,
        request.hosts,
        given.router,
        given.directory,
        given.thumbprint,
        "Ordering",
        now,
    )
    last = request.order
    if last and last.state != "Issued" and last.directory == given.directory:
        order = replace(order, attempts=last.attempts + 1, refusals=last.refusals)
    return [
        CertificateOrdered(
            order,
            each.orders.get(given.secret),
            resource=each.ref,
            cause=request.secret.applied if request.secret else each.applied,
        )
        for each in request.ingresses
    ]


def finish(world: World, given: OrderResult, now: Instant) -> list[AnyEvent]:
    request = request_for(world, given.namespace, given.secret)
    last = request.order if request else None
    if not (request and last and last.state == "Ordering" and last.router == given.router):
        return []
    order = _failed(last, given, now) if given.error else replace(last, state="Issued", time=now)
    event = CertificateOrderFailed if given.error else CertificateIssued
    return [
        event(order, each.orders.get(given.secret), resource=each.ref, cause=each.because)
        for each in request.ingresses
    ]


def _failed(order: Order, result: OrderResult, now: Instant) -> Order:
    refusals = order.refusals + result.refused
    if result.refused:
        wait = _back_off(_AFTER_REFUSAL, refusals)
    else:
        wait = _back_off(_AFTER_NO_ANSWER, order.attempts)
    return replace(
        order,
        state="Failed",
        time=now,
        refusals=refusals,
        error=result.error,
        retry_at=now + max(wait, result.retry_after),
        rate_limited=result.retry_after > 0,
    )


def _back_off(waits: tuple[Seconds, ...], failures: int) -> Seconds:
    return waits[min(failures, len(waits)) - 1]
