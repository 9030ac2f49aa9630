"""Turns a router's reports into events. A report with nothing new writes no event."""

from collections.abc import Iterator

from tidelog.services.router.acme import rules as orders
from tidelog.shared.model.base import EventId, Instant
from tidelog.shared.model.compute.pod import Attachment, Pod
from tidelog.shared.model.config.resources import Secret
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.routing import (
    IngressStatusChanged,
    ListenersChanged,
    PodAttached,
    PodDrained,
)
from tidelog.shared.model.log.host_reports import OrderResult, OrderStart, RouterReport
from tidelog.shared.model.log.inputs import Input
from tidelog.shared.model.network.ingress import Ingress
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, Rules


def decide(world: World, given: Input, now: Instant) -> Decision:
    if isinstance(given, OrderStart):
        return Decision(orders.start(world, given, now))
    if isinstance(given, OrderResult):
        return Decision(orders.finish(world, given, now))
    if not isinstance(given, RouterReport):
        return Decision()
    steps = (_attach, _drain, _listen, _serve_ingresses)
    return Decision([event for step in steps for event in step(world, given)])


RULES = Rules(decide)


def _attach(world: World, report: RouterReport) -> Iterator[AnyEvent]:
    for service_uid, pod_uid in report.to_attach:
        service, pod = world.get(Service, service_uid), world.get(Pod, pod_uid)
        if service and pod and world.serves(pod, service):
            attachment = Attachment(report.router, service.ref)
            if attachment not in pod.attachments:
                yield PodAttached(attachment, resource=pod.ref, cause=_latest(pod, service))


def _drain(world: World, report: RouterReport) -> Iterator[AnyEvent]:
    for service_uid, pod_uid in report.drained:
        pod, service = world.get(Pod, pod_uid), world.get(Service, service_uid)
        if pod is None:
            continue
        host = world.host(pod.host or "")
        for attachment in pod.attachments:
            if (attachment.router, attachment.service.uid) != (report.router, service_uid):
                continue
            cause: EventId | str
            if pod.stop:
                cause = pod.because
            elif service is None:
                cause = f"the deletion of {attachment.service}"
            else:
                cause = host.because if host and host.lost else _latest(pod, service)
            yield PodDrained(attachment, resource=pod.ref, cause=cause)


def _listen(world: World, report: RouterReport) -> Iterator[AnyEvent]:
    for uid, listeners in report.listeners.items():
        service = world.get(Service, uid)
        if service and service.listeners.get(report.router, ()) != listeners:
            cause = service.applied
            yield ListenersChanged(report.router, listeners, resource=service.ref, cause=cause)


def _serve_ingresses(world: World, report: RouterReport) -> Iterator[AnyEvent]:
    for uid, status in report.ingresses.items():
        ingress = world.get(Ingress, uid)
        if ingress and ingress.routers.get(report.router) != status:
            secrets = (world.find(Secret, ingress.namespace, used) for used in ingress.uses())
            cause = max(each.applied for each in (ingress, *secrets) if each)
            yield IngressStatusChanged(report.router, status, resource=ingress.ref, cause=cause)


def _latest(pod: Pod, service: Service) -> EventId:
    """The latest event that could have changed whether the Service selects the pod."""
    changes = (pod.status.because, pod.labelled_by, service.applied, service.steered_by)
    return max(change for change in changes if change)
