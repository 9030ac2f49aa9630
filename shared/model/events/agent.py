"""What an agent writes: what really runs on its host."""

from typing import Any

from msgspec.structs import replace

from tidelog.shared.model.base import Instant, Seconds, Stamp
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.pods import Attachment, ContainerStatus, Exit, Phase, Pod, Waiting
from tidelog.shared.model.text import duration


def _status(pod: Pod, at: Stamp, **changes: Any) -> Pod:
    return replace(pod, status=replace(pod.status, because=at.id, **changes))


def _container(pod: Pod, at: Stamp, name: str, **changes: Any) -> Pod:
    container = replace(pod.status.containers.get(name, ContainerStatus()), **changes)
    return _status(pod, at, containers={**pod.status.containers, name: container})


class ContainerStarted(Event[Pod]):
    container: str
    started: Instant
    restarts: int = 0
    pid: int | None = None
    container_id: str | None = None

    def words(self) -> str:
        identity = f"container {self.container_id[:12]}" if self.container_id else f"pid {self.pid}"
        return f"{'Restarted' if self.restarts else 'Started'} {self.container}, as {identity}."

    def change(self, pod: Pod, at: Stamp) -> Pod:
        return _container(
            pod,
            at,
            self.container,
            started=self.started,
            running=True,
            restarts=self.restarts,
            pid=self.pid,
            container_id=self.container_id,
            waiting=None,
        )


class ContainerExited(Event[Pod]):
    container: str
    exit: Exit
    restarts: int = 0

    def words(self) -> str:
        return f"Container {self.container} {self.exit}."

    def change(self, pod: Pod, at: Stamp) -> Pod:
        return _container(
            pod,
            at,
            self.container,
            running=False,
            restarts=self.restarts,
            pid=None,
            waiting=None,
            last_exit=self.exit,
            exited_by=at.id,
        )

    @property
    def is_warning(self) -> bool:
        return self.exit.reason != "Completed"


class ContainerWaiting(Event[Pod]):
    container: str
    waiting: Waiting

    def words(self) -> str:
        return f"Container {self.container} waits ({self.waiting.reason}): {self.waiting.message}."

    def change(self, pod: Pod, at: Stamp) -> Pod:
        return _container(pod, at, self.container, waiting=self.waiting)

    @property
    def is_warning(self) -> bool:
        return True


class PodRunning(Event[Pod]):
    """Its containers have started, or its address has changed."""

    address: str | None = None
    ports: dict[int, int] = {}

    def words(self) -> str:
        return f"Running at {self.address}." if self.address else "Running."

    def change(self, pod: Pod, at: Stamp) -> Pod:
        return _status(pod, at, phase="Running", address=self.address, ports=self.ports)


class PodReady(Event[Pod]):
    def words(self) -> str:
        return "Ready."

    def change(self, pod: Pod, at: Stamp) -> Pod:
        return _status(pod, at, ready_since=at.time, was_ready=True, unready="")


class PodUnready(Event[Pod]):
    reason: str
    """Empty if nothing is wrong, and it is only starting again."""

    def words(self) -> str:
        return f"Not ready: {self.reason or 'it is starting again'}."

    def change(self, pod: Pod, at: Stamp) -> Pod:
        return _status(pod, at, ready_since=None, unready=self.reason)

    @property
    def is_warning(self) -> bool:
        return bool(self.reason)


class PodFinished(Event[Pod]):
    """Its containers have ended, and its restart policy starts none of them again."""

    phase: Phase

    def words(self) -> str:
        return f"{self.phase}, and will not be restarted."

    def change(self, pod: Pod, at: Stamp) -> Pod:
        return _status(pod, at, phase=self.phase, ready_since=None)

    @property
    def is_warning(self) -> bool:
        return self.phase == "Failed"


class DrainTimedOut(Event[Pod]):
    waited: Seconds
    attachments: tuple[Attachment, ...]

    def words(self) -> str:
        return (
            f"Not drained from {' and '.join(map(str, self.attachments))} within "
            f"{duration(self.waited)} (the setting drainTimeout), so it is stopped anyway."
        )

    def change(self, pod: Pod, at: Stamp) -> Pod:
        return _status(pod, at, drain_timed_out=True)

    @property
    def is_warning(self) -> bool:
        return True


class PodStopped(Event[Pod]):
    """It was asked to stop, and nothing of it is left on the host."""

    def words(self) -> str:
        return "Stopped."

    def change(self, pod: Pod, at: Stamp) -> Pod:
        return _status(pod, at, stopped=True, ready_since=None)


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
