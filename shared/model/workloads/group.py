"""Workloads and their sizes, and the Group: a ReplicaSet or an AutoScalingGroup."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from msgspec import field
from msgspec.structs import replace

from tidelog.shared.model.base import (
    EventId,
    Instant,
    Labels,
    Lookup,
    Ref,
    Resource,
    Seconds,
    Spec,
    Stamp,
    Target,
    Uid,
    Value,
    edit_labels,
)
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.common.formatting import count, parse_duration
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.compute.launch_template import LaunchTemplateRef
from tidelog.shared.model.compute.machine_image import MachineSpec
from tidelog.shared.model.compute.pins import PIN
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import PodMetadata, PodTemplate, TemplateSpec
from tidelog.shared.model.compute.probes import Probe
from tidelog.shared.model.workloads.refresh import Refresh, UpdatePolicy

DRAIN_TIMEOUT = "tidelog.io/drain-timeout"
"""An annotation that gives a workload its own drainTimeout."""
STICKY = "tidelog.io/sticky"
"""An annotation by which a Rollout keeps each browser on one version."""


class Size(Value):
    desired: int
    minimum: int = 0
    maximum: int | None = None


class Resize(Value):
    """A change to a size. What it does not give stays as it is."""

    desired: int | None = None
    minimum: int | None = None
    maximum: int | None = None

    def __str__(self) -> str:
        parts = {"size": self.desired, "minimum": self.minimum, "maximum": self.maximum}
        return ", ".join(f"{name} {value}" for name, value in parts.items() if value is not None)

    def of(self, size: Size) -> Size:
        """The new size, with the desired count clamped to the new bounds."""
        minimum = size.minimum if self.minimum is None else self.minimum
        maximum = size.maximum if self.maximum is None else self.maximum
        desired = max(minimum, size.desired if self.desired is None else self.desired)
        return Size(desired if maximum is None else min(desired, maximum), minimum, maximum)

    def changed_bounds(self, before: "Resize", live: Size) -> "Resize":
        """The bounds that differ from `before`, or both if the minimum would exceed the maximum."""
        changed = Resize(
            minimum=None if self.minimum == before.minimum else self.minimum,
            maximum=None if self.maximum == before.maximum else self.maximum,
        )
        new = changed.of(live)
        crossed = new.maximum is not None and new.minimum > new.maximum
        return Resize(None, self.minimum, self.maximum) if crossed else changed


class Request(Value):
    """A requested resize that the service that owns the size has not yet applied."""

    event: EventId
    resize: Resize
    cooldown: Seconds = 0
    policy: Ref | None = None
    warmup: Seconds = 0
    least_busy: tuple[Uid, ...] = ()


LONGEST_RATE_PERIOD = 1800


class Change(Value):
    """A change of size that a policy asked for. Rate limits and warm-ups count from these."""

    time: Instant
    pods: int
    """How many it added, or if negative removed."""
    warmup: Seconds = 0
    finished: Instant | None = None

    def warm_at(self, now: Instant) -> Instant:
        """When its warm-up ends. While its pods are still starting, the earliest possible time."""
        return (self.finished or now) + self.warmup if self.warmup else self.time

    def is_warming(self, created: Instant, now: Instant) -> bool:
        """Whether this change added a pod created at that time, and its warm-up has not ended."""
        added = self.time <= created <= (self.finished or created)
        return added and self.warmup > 0 and now < self.warm_at(now)


class Activity(Value):
    """A scaling activity: a change of size whose pods are still starting or stopping."""

    event: EventId
    started: Instant
    cooldown: Seconds = 0


class WorkloadSpec(Spec, kw_only=True):
    size: Resize = Resize()
    """The count and bounds that the file gave. The live ones are in `Workload.size`."""
    min_ready_seconds: int = 0
    default_cooldown: Seconds = 300
    default_warmup: Seconds | None = None

    @property
    def first_size(self) -> Size:
        """A group with bounds starts at its minimum, any other at one."""
        return self.size.of(Size(desired=1 if self.size.minimum is None else 0))

    def creation_message(self) -> str:
        return f"Created, with a size of {count(self.first_size.desired, 'pod')}."


class Workload(Resource, kw_only=True):
    spec: WorkloadSpec
    size: Size
    sized_by: EventId
    requests: tuple[Request, ...] = ()
    activity: Activity | None = None
    cooldown_began: Instant = 0
    cooldown_ends: Instant = 0
    changes: tuple[Change, ...] = ()
    """The recent ones, oldest first."""
    least_busy: tuple[Uid, ...] = ()
    """Its pods, the idlest first, if the latest scale-in request listed them."""
    data_hosts: tuple[str, ...] = field(default=(), name="homes")
    """The host of each pod that has written to a hostPath, the most recently vacated first."""

    @classmethod
    def initial_status(cls, spec: WorkloadSpec, at: Stamp) -> dict[str, Any]:
        return {"size": spec.first_size, "sized_by": at.id}

    def cooldown_until(self, now: Instant) -> Instant | None:
        """When the current cooldown ends, or None if there is none."""
        cooling = now < self.cooldown_ends and not is_ahead(self.cooldown_began, now)
        return self.cooldown_ends if cooling else None

    def changes_until(self, now: Instant) -> list[Change]:
        return [c for c in self.changes if not is_ahead(max(c.time, c.finished or 0), now)]

    @property
    def requested_size(self) -> Size:
        """The size that it will have once its owner has answered every request."""
        size = self.size
        for request in self.requests:
            size = request.resize.of(size)
        return size


TerminationPolicy = Literal[
    "Default",
    "OldestInstance",
    "NewestInstance",
    "OldestLaunchConfiguration",
    "OldestLaunchTemplate",
    "ClosestToNextInstanceHour",
    "AllocationStrategy",
]
Process = Literal[
    "Launch",
    "Terminate",
    "AddToLoadBalancer",
    "AlarmNotification",
    "AZRebalance",
    "HealthCheck",
    "InstanceRefresh",
    "ReplaceUnhealthy",
    "ScheduledActions",
]


class HealthCheck(Value):
    """Replace a pod that has ended or is marked unhealthy and, with `readiness`, an unready one."""

    grace: Seconds = 0
    readiness: bool = False


class GroupSpec(WorkloadSpec):
    """A ReplicaSet or an AutoScalingGroup. Each way in which they differ is a field."""

    template: PodTemplate | None = None
    launch_configuration: str | None = None
    selector: Selector | None = None
    """With none, the group neither adopts nor releases pods."""
    zones: tuple[str, ...] = ()
    health_check: HealthCheck | None = None
    termination_policies: tuple[TerminationPolicy, ...] = ()
    """With none, pods are stopped in a ReplicaSet's order."""
    protects_new_pods: bool = False
    suspended: tuple[Process, ...] = ()
    guards_deletion: bool = False
    """Refuse to delete the group while it has pods."""
    pod_labels: Labels = {}
    """Added to those of the LaunchConfiguration, which other groups may share."""
    readiness_probe: Probe | None = None
    """A load balancer's health check. It is for pods that have no such probe of their own."""
    launch_template: LaunchTemplateRef | None = None
    update_policy: UpdatePolicy | None = None


TEMPLATE_HASH_LABEL = "pod-template-hash"


class Revision(Value):
    """What a Deployment keeps on each of its ReplicaSets."""

    number: int
    replicas: int
    """The Deployment's size when it last sized this set."""
    max_replicas: int
    """`replicas`, plus the Deployment's surge."""
    earlier_numbers: tuple[int, ...] = ()
    change_cause: str = ""
    stable: bool = False
    """It was the last to be rolled out, so an abort comes back to it."""
    retired: Instant | None = None
    """When another set took its place as the stable one."""


class Group(Workload, kw_only=True):
    spec: GroupSpec
    launched: int = 0
    """How many pods it has ever made. The next one's name comes from this."""
    last_change_cause: EventId = field(name="upsetBy")
    """The latest event that made its pod count differ from its desired size."""
    blocked: str = ""
    """What keeps it from reaching its size."""
    revision: Revision | None = None
    role: PodMetadata = PodMetadata()
    """Argo's ephemeral metadata: what its pods have while it is the canary, for example."""
    refreshes: tuple[Refresh, ...] = ()
    """The latest instance refreshes, oldest first."""
    unsaved_template: LaunchTemplateRef | None = None
    """What a refresh has moved it to, until the registry has put that in its spec."""
    launch_changed_by: EventId | None = None
    """Under an update policy, the latest update that changed what it launches."""

    @classmethod
    def initial_status(cls, spec: WorkloadSpec, at: Stamp) -> dict[str, Any]:
        return super().initial_status(spec, at) | {"last_change_cause": at.id}

    @property
    def refresh(self) -> Refresh | None:
        """The one in progress."""
        return self.refreshes[-1] if self.refreshes and self.refreshes[-1].ended is None else None

    @property
    def launch_template(self) -> LaunchTemplateRef | None:
        """What it launches now. A refresh's desired configuration comes before its spec."""
        refresh = self.refresh
        desired = refresh.launch_template if refresh and not refresh.rollback else None
        return desired or self.unsaved_template or self.spec.launch_template

    def update(self, spec: Any, changed: tuple[str, ...], at: Stamp, world: Lookup) -> Self:
        group = super().update(spec, changed, at, world)
        if moved := not {"launchConfiguration", "launchTemplate"}.isdisjoint(changed):
            group = replace(group, unsaved_template=None)
        if spec.update_policy and (moved or "readinessProbe" in changed):
            group = replace(group, launch_changed_by=at.id)
        return group

    def update_children(self, spec: GroupSpec, world: Lookup) -> Iterator[Pod]:
        """Relabel the running pods, so that they join or leave a load balancer at once."""
        if spec.pod_labels == self.spec.pod_labels:
            return
        changes = dict.fromkeys(self.spec.pod_labels) | spec.pod_labels
        for pod in world.children(Pod, self.uid):
            yield replace(pod, labels=edit_labels(pod.labels, changes))

    def labels_for(self, template: PodTemplate) -> Labels:
        """The labels that a new pod gets."""
        return template.metadata.labels | self.role.labels

    def uses(self) -> tuple[Target, ...]:
        name = self.spec.launch_configuration
        templates = filter(None, (self.spec.launch_template, self.launch_template))
        named = [Target("LaunchConfiguration", name)] if name else []
        return tuple(dict.fromkeys([*named, *(each.target for each in templates)]))

    def index_keys_may_differ(self, old: "Group") -> bool:
        return super().index_keys_may_differ(old) or self.refreshes is not old.refreshes


class LaunchConfiguration(Resource, kw_only=True):
    spec: TemplateSpec | MachineSpec

    def uses(self) -> tuple[Target, ...]:
        return self.spec.images if isinstance(self.spec, MachineSpec) else ()


def check_annotation(key: str, value: str) -> None:
    if key == DRAIN_TIMEOUT and parse_duration(value) is None:
        raise ValueError(f"{value[:80]!r} is not a duration. Write one such as 90s or 5m")
    if key == PIN and value not in {"true", "false"}:
        raise ValueError(f'{value[:80]!r} is not supported. Write "true" or "false"')
    if key == STICKY and value != "cookie":
        raise ValueError(f"{value[:80]!r} is not supported. Write cookie, or remove the annotation")
