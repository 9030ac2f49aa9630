"""What is wrong with a Service or an Ingress."""

from collections.abc import Iterator

from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.formatting import count, timestamp
from tidelog.shared.model.compute.template_lookup import template_of
from tidelog.shared.model.network.ingress import CertificateStatus, Ingress
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.problems.problem import Symptom
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.world import World
from tidelog.shared.rules.problems.commands import command

_STARTING_SECONDS = 300
"""Extra time for pods that are still starting, since an image can be slow to pull."""
_NO_WORKLOAD_SECONDS = 40
"""Extra time for a Service that is applied before its workload."""
_EXPIRY_WARNING = 3 * 86400
"""Only the shortest-lived certificates are renewed later than this, and they have an order."""
_RETRY_SLACK = 600


def of_service(world: World, service: Service) -> Iterator[Symptom]:
    if not service.selectors:
        return
    selected = world.pods_selected_by(service)
    if any(world.serves(pod, service) for pod in selected):
        return
    if pods := [pod for pod in selected if pod.active]:
        first = next((pod for pod in pods if not pod.launching), pods[0])
        message = f"It selects {count(len(pods), 'pod')}, and none is ready."
        cause = first.status.because or first.because
        patience = _STARTING_SECONDS if first.launching else 0
        yield Symptom("NoReadyPods", message, command("why", first.ref), cause, patience)
        return
    groups = [group for group in world.all(Group) if _selects(world, service, group)]
    if wanting := next((group for group in groups if group.size.desired), None):
        top = world.top_level(wanting)
        message = f"It has no pod, although {top.ref} should have some."
        yield Symptom("NoReadyPods", message, command("why", top.ref), wanting.last_change_cause)
    elif not groups:  # Otherwise its workload is asleep, or was scaled to zero on purpose.
        labels = ",".join(f"{key}={value}" for key, value in service.spec.selector.items())
        message = f"No pod or workload has the labels that it selects: {labels}."
        yield Symptom(
            "NoReadyPods",
            message,
            command("describe", service.ref),
            service.applied,
            _NO_WORKLOAD_SECONDS,
        )


def _selects(world: World, service: Service, group: Group) -> bool:
    if group.namespace != service.namespace or not (template := template_of(world, group)):
        return False
    return service.selects(group.labels_for(template))


def of_ingress(ingress: Ingress, now: Instant) -> Iterator[Symptom]:
    statuses = (each for router in ingress.routers.values() for each in router.certificates)
    if message := next(
        filter(None, (_certificate_problem(ingress, each, now) for each in statuses)), ""
    ):
        describe = command("describe", ingress.ref)
        yield Symptom("CertificateNotRenewed", message, describe, ingress.because)


def _certificate_problem(ingress: Ingress, status: CertificateStatus, now: Instant) -> str:
    name, order = f"The certificate in Secret/{status.secret}", ingress.orders.get(status.secret)
    expires = status.expires if status.state == "Valid" else None
    expiry = (
        f"{'expired' if expires <= now else 'expires'} at {timestamp(expires)}" if expires else ""
    )
    # An order that is not tried again is no longer wanted.
    retried = order and now < max(order.retry_at, order.time) + _RETRY_SLACK
    if order and retried and order.state != "Issued" and (order.error or order.attempts > 1):
        message = f"{name} cannot be ordered: {order.error or 'the last attempt failed'}."
        return f"{message} The one in use {expiry}." if expiry else message
    if status.state == "Invalid":
        return f"{name} is refused: {status.message}."
    margin = 0 if order and order.state == "Issued" else _EXPIRY_WARNING
    return f"{name} {expiry}." if expires and expires - margin <= now else ""
