"""Events that a router writes: where Services listen, and which pods may get their traffic."""

from msgspec.structs import replace

from tidelog.shared.model.base import Ref, Stamp
from tidelog.shared.model.compute.pod import Attachment, Pod
from tidelog.shared.model.events.base import Event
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


Events = ListenersChanged | PodAttached | PodDrained
