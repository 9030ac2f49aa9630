"""Events that a router writes: where it listens, and which pods may get traffic."""

from msgspec.structs import replace

from tidelog.shared.model.base import Ref, Stamp
from tidelog.shared.model.compute.pod import Attachment, Pod
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.network.ingress import Ingress, IngressStatus
from tidelog.shared.model.network.service import Listener, Service


class ListenersChanged(Event[Service]):
    router: str
    listeners: tuple[Listener, ...]

    def words(self) -> str:
        return f"On {self.router}, {'; '.join(map(str, self.listeners)) or 'it has no port'}."

    def change(self, service: Service, at: Stamp) -> Service:
        listeners = service.listeners | {self.router: self.listeners}
        return replace(service, listeners=listeners, because=at.id)

    @property
    def is_warning(self) -> bool:
        return any(listener.problem for listener in self.listeners)


class IngressStatusChanged(Event[Ingress]):
    router: str
    status: IngressStatus

    def words(self) -> str:
        status = self.status
        listens = f"it listens at {status.address}, and for HTTPS at {status.https_address}"
        parts = (listens if status.address else "it does not listen", *status.problems)
        return f"On {self.router}, {'; '.join(map(str, (*parts, *status.certificates)))}."

    def change(self, ingress: Ingress, at: Stamp) -> Ingress:
        routers = ingress.routers | {self.router: self.status}
        return replace(ingress, routers=routers, because=at.id)

    @property
    def is_warning(self) -> bool:
        return bool(self.status.problems) or any(c.message for c in self.status.certificates)


class _AttachmentEvent(Event[Pod]):
    attachment: Attachment

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.attachment.service,)


class PodAttached(_AttachmentEvent):
    """Written before the pod gets its first request."""

    def words(self) -> str:
        return f"Attached to {self.attachment}."

    def change(self, pod: Pod, _: Stamp) -> Pod:
        # If a stop got into the log first, the agent may have acted on it already. The router
        # reads this back, finds no attachment, and sends the pod nothing.
        if pod.stop or self.attachment in pod.attachments:
            return pod
        return replace(pod, attachments=(*pod.attachments, self.attachment))


class PodDrained(_AttachmentEvent):
    def words(self) -> str:
        return f"Drained from {self.attachment}: it gets no more requests, and has none left."

    def change(self, pod: Pod, _: Stamp) -> Pod:
        return replace(pod, attachments=tuple(a for a in pod.attachments if a != self.attachment))


Events = IngressStatusChanged | ListenersChanged | PodAttached | PodDrained
