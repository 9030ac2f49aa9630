"""Events that an agent writes, about the pods that run on its host."""

from msgspec.structs import replace

from tidelog.shared.model.base import EventId, Instant, Seconds, Stamp
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.compute.pod import (
    LAPSES_KEPT,
    Attachment,
    ContainerStatus,
    Exit,
    Phase,
    Pod,
    PodStatus,
    Waiting,
)
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.world import World

_NOT_STARTED = ContainerStatus()


class PodStatusEvent(Event[Pod], kw_only=True):
    """Base class of the events that change only a pod's status."""

    def status(self, before: PodStatus, because: EventId, now: Instant, /) -> PodStatus:
        raise NotImplementedError

    def fold(self, world: World, at: Stamp) -> None:
        if pod := world.get(Pod, self.resource.uid):
            world.put(replace(pod, status=self.status(pod.status, at.id, at.time)))


class ContainerStarted(PodStatusEvent):
    container: str
    started: Instant
    restarts: int = 0
    pid: int | None = None
    container_id: str | None = None

    def words(self) -> str:
        identity = f"container {self.container_id[:12]}" if self.container_id else f"pid {self.pid}"
        return f"{'Restarted' if self.restarts else 'Started'} {self.container}, as {identity}."

    def status(self, before: PodStatus, because: EventId, _: Instant) -> PodStatus:
        container = replace(
            before.containers.get(self.container, _NOT_STARTED),
            started=self.started,
            started_by=because,
            running=True,
            restarts=self.restarts,
            pid=self.pid,
            container_id=self.container_id,
            waiting=None,
        )
        containers = {**before.containers, self.container: container}
        return replace(before, containers=containers, because=because)


class ContainerExited(PodStatusEvent):
    container: str
    exit: Exit
    restarts: int = 0

    def words(self) -> str:
        return f"Container {self.container} {self.exit}."

    def status(self, before: PodStatus, because: EventId, _: Instant) -> PodStatus:
        container = replace(
            before.containers.get(self.container, _NOT_STARTED),
            running=False,
            restarts=self.restarts,
            pid=None,
            waiting=None,
            last_exit=self.exit,
            exited_by=because,
        )
        containers = {**before.containers, self.container: container}
        last_run = round(self.exit.time - (container.started or self.exit.time), 3)
        return replace(before, containers=containers, because=because, last_run=last_run)

    @property
    def is_warning(self) -> bool:
        return self.exit.reason != "Completed"


class ContainerWaiting(PodStatusEvent):
    container: str
    waiting: Waiting

    def words(self) -> str:
        reason, message = self.waiting.reason, self.waiting.message
        return f"Container {self.container} is waiting ({reason}): {message}."

    def status(self, before: PodStatus, because: EventId, _: Instant) -> PodStatus:
        container = replace(
            before.containers.get(self.container, _NOT_STARTED), waiting=self.waiting
        )
        containers = {**before.containers, self.container: container}
        return replace(before, containers=containers, because=because)

    @property
    def is_warning(self) -> bool:
        return self.waiting.is_failure


class PodRunning(PodStatusEvent):
    """Its containers have started, or its address has changed."""

    address: str | None = None
    ports: dict[int, int] = {}
    own_ip: str = ""

    def words(self) -> str:
        return f"Running at {self.address}." if self.address else "Running."

    def status(self, before: PodStatus, because: EventId, _: Instant) -> PodStatus:
        return replace(
            before,
            phase="Running",
            address=self.address,
            ports=self.ports,
            own_ip=self.own_ip,
            because=because,
        )


class PodReady(PodStatusEvent):
    def words(self) -> str:
        return "Ready."

    def status(self, before: PodStatus, because: EventId, now: Instant) -> PodStatus:
        return replace(before, ready_since=now, was_ready=True, unready="", because=because)


class PodUnready(PodStatusEvent):
    reason: str
    """Empty if nothing is wrong, and it is only starting again."""

    def words(self) -> str:
        return f"Not ready: {self.reason or 'it is starting again'}."

    def status(self, before: PodStatus, because: EventId, now: Instant) -> PodStatus:
        lapsed = self.reason and before.ready_since is not None
        lapses = (*before.lapses, now)[-LAPSES_KEPT:] if lapsed else before.lapses
        return replace(
            before, ready_since=None, unready=self.reason, because=because, lapses=lapses
        )

    @property
    def is_warning(self) -> bool:
        return bool(self.reason)


class PodFinished(PodStatusEvent):
    """Its containers have ended, and its restart policy starts none of them again."""

    phase: Phase

    def words(self) -> str:
        return f"{self.phase}, and will not be restarted."

    def status(self, before: PodStatus, because: EventId, _: Instant) -> PodStatus:
        return replace(before, phase=self.phase, ready_since=None, because=because)

    @property
    def is_warning(self) -> bool:
        return self.phase == "Failed"


class DrainTimedOut(PodStatusEvent):
    waited: Seconds
    attachments: tuple[Attachment, ...]

    def words(self) -> str:
        return (
            f"Not drained from {' and '.join(map(str, self.attachments))} within "
            f"{duration(self.waited)}, its drain timeout, so it is stopped anyway."
        )

    def status(self, before: PodStatus, because: EventId, _: Instant) -> PodStatus:
        return replace(before, drain_timed_out=True, because=because)

    @property
    def is_warning(self) -> bool:
        return True


class PodStopped(PodStatusEvent):
    """The pod was asked to stop, and nothing of it is left on the host."""

    def words(self) -> str:
        return "Stopped."

    def status(self, before: PodStatus, because: EventId, _: Instant) -> PodStatus:
        return replace(before, stopped=True, ready_since=None, because=because)


Events = (
    ContainerStarted
    | ContainerExited
    | ContainerWaiting
    | PodRunning
    | PodReady
    | PodUnready
    | PodFinished
    | DrainTimedOut
    | PodStopped
)
