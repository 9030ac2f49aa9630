"""One running copy of an application."""

from typing import Literal

from msgspec import field

from tidelog.shared.model.base import (
    EventId,
    IndexKey,
    Instant,
    Ref,
    Resource,
    Seconds,
    Target,
    Value,
)
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.compute.pod_template import (
    CLAIM,
    MACHINE_IMAGE,
    PodTemplate,
    TemplateSpec,
)

Phase = Literal["Pending", "Running", "Succeeded", "Failed"]
LAPSES_KEPT = 3


class Exit(Value):
    reason: Literal["Completed", "Error", "OOMKilled", "StartError", "Lost"]
    time: Instant
    code: int | None = None
    signal: int | None = None
    message: str = ""

    def __str__(self) -> str:
        if self.reason == "OOMKilled":
            what = "ran out of memory and was killed"
        elif self.reason == "StartError":
            what = "could not start"
        elif self.signal is not None:
            what = f"was killed by signal {self.signal}"
        elif self.code is not None:
            what = f"exited with status {self.code}"
        else:
            what = "was found gone"
        return f"{what}: {self.message}" if self.message else what


class Waiting(Value):
    """Why a container is not running, in Kubernetes' words, such as CrashLoopBackOff."""

    reason: str
    message: str = ""

    @property
    def is_failure(self) -> bool:
        return self.reason not in {WAITING_FOR_VOLUME, CREATING.reason}


CANNOT_PULL = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
WAITING_FOR_VOLUME = "WaitingForVolume"
"""A claim is being provisioned, or another pod still writes to the data."""
CREATING = Waiting("ContainerCreating", "it is being created")
"""What follows that wait, while an image is pulled, for example."""


class ContainerStatus(Value):
    started: Instant | None = None
    """When its latest run began."""
    running: bool = False
    restarts: int = 0
    pid: int | None = None
    container_id: str | None = None
    waiting: Waiting | None = None
    last_exit: Exit | None = None
    exited_by: EventId | None = None
    """The event that recorded `last_exit`, and so the cause of a restart."""
    started_by: EventId | None = None
    """The event that recorded `started`. It has its ConfigMaps and Secrets as they were then."""


class PodStatus(Value):
    """What the agent has seen."""

    phase: Phase = "Pending"
    address: str | None = None
    """host:port of its first port."""
    ports: dict[int, int] = {}
    """For each containerPort, the port on the host's address that reaches it."""
    containers: dict[str, ContainerStatus] = {}
    """By name, init containers too."""
    ready_since: Instant | None = None
    was_ready: bool = False
    unready: str = ""
    """What made it unready. Empty while it is ready, or still starting."""
    drain_timed_out: bool = False
    stopped: bool = False
    because: EventId | None = None
    last_run: Seconds = 0
    """How long the container that exited last had run."""
    lapses: tuple[Instant, ...] = ()
    """The last few times at which it lost its readiness."""
    own_ip: str = ""
    """A Docker pod's address on its host's bridge. A process has none."""


class Source(Value):
    """The resource whose template a pod was made from, as it was then."""

    ref: Ref
    generation: int
    version: int | None = None
    """Of a LaunchTemplate."""

    @classmethod
    def of(cls, resource: Resource | None) -> "Source | None":
        return cls(resource.ref, resource.generation) if resource else None

    def is_still(self, resource: Resource | None) -> bool:
        if resource is None:
            return False
        return resource.generation == self.generation and resource.ref.uid == self.ref.uid


class Stop(Value):
    """A request to stop a pod."""

    asked: Instant
    grace: Seconds
    force: bool = False
    """Remove the pod without waiting for the agent to confirm that it has stopped."""


class Attachment(Value):
    """A router may be sending a pod the traffic of a Service."""

    router: str
    service: Ref

    def __str__(self) -> str:
        return f"{self.service} on {self.router}"


class Pod(Resource, kw_only=True):
    spec: TemplateSpec
    source: Source | None = None
    host: str | None = None
    zone: str | None = None
    pinned_host: str | None = field(default=None, name="home")
    """The only host that it may run on, as its predecessor's data is there."""
    unplaced: str = ""
    """Why it has no host."""
    replaces: Ref | None = None
    failures: int = 0
    """How many of its predecessors in a row failed soon after starting."""
    protected: bool = False
    unhealthy: bool = False
    """Whether a user has marked it unhealthy."""
    stop: Stop | None = None
    attachments: tuple[Attachment, ...] = ()
    status: PodStatus = PodStatus()

    @property
    def template(self) -> PodTemplate:
        return self.spec.template

    @property
    def finished(self) -> bool:
        return self.status.phase in {"Succeeded", "Failed"}

    @property
    def active(self) -> bool:
        """Only an active pod counts toward a group's size."""
        return self.stop is None and not self.finished

    @property
    def movable(self) -> bool:
        """Nothing would replace a bare pod, and one with data on its host has to stay there."""
        spec = self.template.spec
        return self.owner is not None and not (spec.writes_to_host or spec.claim_names)

    @property
    def runs_a_job(self) -> bool:
        return self.owner is not None and self.owner.kind == "Job"

    @property
    def has_ordinal(self) -> bool:
        return self.owner is not None and self.owner.kind == "StatefulSet"

    @property
    def ready(self) -> bool:
        return self.status.ready_since is not None

    @property
    def draining(self) -> bool:
        """Whether it was asked to stop, but keeps running until the routers have drained it."""
        if self.stop is None or self.stop.force or self.status.drain_timed_out:
            return False
        return bool(self.attachments)

    def address_of(self, port: int | str) -> str | None:
        """Where a port of its containers is reached, by its number or its name."""
        status, spec = self.status, self.template.spec
        if spec.has_only_its_own_port:
            return status.address
        published = status.ports.get(spec.port_number(port) or 0)
        if not published or not status.address:
            # A pod that stands in for a VM may not declare the port that its load balancer names.
            return status.address if MACHINE_IMAGE in self.template.metadata.annotations else None
        return f"{status.address.rpartition(':')[0]}:{published}"

    @property
    def scraped(self) -> bool:
        return self.annotations.get("prometheus.io/scrape") == "true"

    @property
    def restarts(self) -> int:
        return sum(container.restarts for container in self.status.containers.values())

    @property
    def started(self) -> Instant | None:
        """When the last of its containers started, if all of them have."""
        latest = None
        for container in self.spec.template.spec.containers:
            status = self.status.containers.get(container.name)
            if status is None or status.started is None:
                return None
            if latest is None or status.started > latest:
                latest = status.started
        return latest

    @property
    def failing(self) -> bool:
        """Whether a container cannot start, or has crashed."""
        return any(
            (container.waiting and container.waiting.is_failure)
            or (container.last_exit and container.last_exit.reason != "Completed")
            for container in self.status.containers.values()
        )

    @property
    def launching(self) -> bool:
        """Whether it is still starting: not yet ready, and not yet failing or unschedulable."""
        status = self.status
        return self.active and not (
            status.was_ready or status.unready or self.unplaced or self.failing
        )

    def wait_ends(self, since: Instant, length: Seconds, now: Instant) -> Instant:
        """When a wait that began at `since` ends.

        If the host's clock was far ahead, the wait counts from the pod's creation instead.
        """
        began = max((t for t in (since, self.created) if not is_ahead(t, now)), default=None)
        if began is None:
            return now
        return began + length if length else min(began, now)

    def available_from(self, min_ready: Seconds, now: Instant) -> Instant | None:
        since = self.status.ready_since
        return None if since is None or not self.active else self.wait_ends(since, min_ready, now)

    def uses(self) -> tuple[Target, ...]:
        spec = self.spec.template.spec
        return tuple(Target(CLAIM, name) for name in spec.claim_names) if spec.volumes else ()

    def index_keys(self) -> list[IndexKey]:
        keys = super().index_keys()
        keys.append(("host", self.host))
        for key, value in self.labels.items():
            keys.append(("label", self.ref.namespace, key, value))
        return keys

    def index_keys_may_differ(self, old: "Pod") -> bool:
        return self.host != old.host or self.owner is not old.owner or self.labels is not old.labels
