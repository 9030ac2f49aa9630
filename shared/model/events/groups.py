"""Events that the group manager writes: pods' creation, placement, ownership and removal."""

from collections import Counter
from typing import Literal

from msgspec import field
from msgspec.structs import replace

from tidelog.shared.model.base import Ref, Seconds, Stamp, Uid
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.compute.host import data_keys
from tidelog.shared.model.compute.pod import Pod, Source, Stop
from tidelog.shared.model.compute.pod_template import PodTemplate, TemplateSpec
from tidelog.shared.model.compute.template_lookup import resolve_template
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.workloads.deployment import Deployment, Restarting
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.world import World


class OwnedPodEvent(Event[Pod], kw_only=True):
    """An event that belongs in the history of the pod's group, too."""

    owner: Ref | None = None

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.owner,) if self.owner else ()


class PodCreated(OwnedPodEvent):
    """The pod takes its template from `source`, and the event does not copy it."""

    source: Source
    serial: int
    host: str | None = None
    zone: str | None = None
    pinned_host: str | None = field(default=None, name="home")
    unplaced: str = ""
    replaces: Ref | None = None
    failures: int = 0
    image: Source | None = None
    """The MachineImage, where the source names an image."""

    def words(self) -> str:
        words = f"Created for {self.owner}"
        if self.replaces:
            words += f", to replace {self.replaces}"
        return f"{words}, on {self.host}." if self.host else f"{words}. Pending: {self.unplaced}."

    def fold(self, world: World, at: Stamp) -> None:
        group = world.get(Group, self.owner.uid) if self.owner else None
        if group is None:
            return
        world.put(replace(group, launched=self.serial))
        template = self._template(world, group)
        if template is None or world.is_taken(self.resource):
            return
        pod = Pod(
            ref=self.resource,
            created=at.time,
            spec=TemplateSpec(template),
            applied=at.id,
            because=at.id,
            labels=group.labels_for(template),
            annotations=template.metadata.annotations | group.role.annotations,
            owner=group.ref,
            source=self.source,
            protected=group.spec.protects_new_pods,
            host=self.host,
            zone=self.zone,
            pinned_host=self.pinned_host,
            unplaced=self.unplaced,
            replaces=self.replaces,
            failures=self.failures,
        )
        world.put(pod)
        _record_data_host(world, pod)

    def _template(self, world: World, group: Group) -> PodTemplate | None:
        """None if it has changed since the decision. The group manager then decides again."""
        source, template, image, version, _ = resolve_template(world, group)
        same_image = self.image.is_still(image) if self.image else image is None
        same_source = self.source.is_still(source) and self.source.version == version
        return template if same_image and same_source else None


class PodPlaced(Event[Pod]):
    host: str
    zone: str | None = None

    def words(self) -> str:
        return f"Placed on {self.host}."

    def change(self, pod: Pod, _: Stamp) -> Pod:
        return replace(pod, host=self.host, zone=self.zone, unplaced="")

    def apply_side_effects(self, world: World, pod: Pod, at: Stamp) -> None:
        _record_data_host(world, self.change(pod, at))


class PodUnplaced(Event[Pod]):
    reason: str

    def words(self) -> str:
        return f"Pending: {self.reason}."

    def change(self, pod: Pod, _: Stamp) -> Pod:
        return replace(pod, unplaced=self.reason)

    @property
    def is_warning(self) -> bool:
        return True


class PodAdopted(OwnedPodEvent):
    def words(self) -> str:
        return f"Adopted by {self.owner}, whose selector it matches."

    def change(self, pod: Pod, at: Stamp) -> Pod:
        # Scale-in protection is cleared, as the new group may have no way to remove it.
        return replace(pod, owner=self.owner, protected=False, because=at.id)

    def fold(self, world: World, at: Stamp) -> None:
        # Adoption by a group that is gone would get the pod collected as garbage.
        if self.owner and self.owner.uid in world.resources:
            super().fold(world, at)

    def apply_side_effects(self, world: World, pod: Pod, at: Stamp) -> None:
        _record_change_cause(world, self.owner, at)
        if pod.template.spec.writes_to_host and self.owner:
            inherit_data_hosts(world, self.owner.uid)


class PodReleased(OwnedPodEvent):
    def words(self) -> str:
        return f"Released by {self.owner}, whose selector it no longer matches."

    def change(self, pod: Pod, at: Stamp) -> Pod:
        return replace(pod, owner=None, because=at.id)

    def apply_side_effects(self, world: World, _: Pod, at: Stamp) -> None:
        _record_change_cause(world, self.owner, at)


StopReason = Literal[
    "Surplus",
    "Deleted",
    "OwnerGone",
    "Unhealthy",
    "Moved",
    "HostLost",
    "Restarted",
    "Outdated",
    "Evicted",
    "Done",
    "JobFailed",
    "Withdrawn",
    "Refreshed",
    "Abandoned",
]
_STOP_WORDS: dict[StopReason, str] = {
    "Surplus": "its group has more pods than desired",
    "Deleted": "it was deleted",
    "OwnerGone": "its owner was deleted",
    "Unhealthy": "it is unhealthy",
    "Moved": "its replacement is ready",
    "HostLost": "its host is lost",
    "Restarted": "its Rollout is being restarted",
    "Outdated": "its StatefulSet has a newer revision",
    "Evicted": "its host is being drained",
    "Done": "its analysis no longer needs it",
    "JobFailed": "its Job has failed",
    "Withdrawn": "its Job has more pods than it may run",
    "Refreshed": "its group is being refreshed",
    "Abandoned": "the replacement that it was launched for is given up",
}


class PodStopRequested(OwnedPodEvent):
    """Several services may write this. The agent responds with PodStopped."""

    reason: StopReason
    grace: Seconds
    force: bool = False
    detail: str = ""

    def words(self) -> str:
        detail = f" ({self.detail})" if self.detail else ""
        reason, grace = _STOP_WORDS[self.reason], duration(self.grace)
        return f"Stopping, as {reason}{detail}. The grace period is {grace}."

    def fold(self, world: World, at: Stamp) -> None:
        pod = world.resources.get(self.resource.uid)
        if not isinstance(pod, Pod):
            return
        if pod.stop is None:
            stop = Stop(at.time, self.grace, self.force)
            world.put(replace(pod, stop=stop, because=at.id))
            if pod.spec.template.spec.writes_to_host:
                _prefer_data_host(world, pod)
            if self.reason not in {"Surplus", "Moved"}:
                _record_change_cause(world, pod.owner, at)
        else:
            # A second request can shorten the grace period, but not extend it.
            grace, force = min(pod.stop.grace, self.grace), pod.stop.force or self.force
            world.put(replace(pod, stop=Stop(pod.stop.asked, grace, force)))
        if self.reason == "Restarted" and pod.owner:
            _note_restart(world, pod.owner, at)


def _note_restart(world: World, owner: Ref, at: Stamp) -> None:
    """Record on the Rollout that its restart has begun, if this is the first pod to stop."""
    group = world.get(Group, owner.uid)
    rollout = world.top_level(group) if group else None
    if not isinstance(rollout, Deployment) or (time := rollout.spec.restart_at) is None:
        return
    if rollout.restarting is None or rollout.restarting.time != time:
        world.put(replace(rollout, restarting=Restarting(time, at.id)))


class PodRemoved(Event[Pod]):
    def words(self) -> str:
        return "Removed."

    def fold(self, world: World, _: Stamp) -> None:
        if pod := world.resources.get(self.resource.uid):
            world.drop(pod)


class PodProtected(Event[Pod]):
    protected: bool

    def words(self) -> str:
        return f"{'Protected' if self.protected else 'No longer protected'} from scale-in."

    def change(self, pod: Pod, _: Stamp) -> Pod:
        return replace(pod, protected=self.protected)


class PodMarked(Event[Pod]):
    healthy: bool

    def words(self) -> str:
        return f"Marked {'healthy' if self.healthy else 'unhealthy'}."

    def change(self, pod: Pod, at: Stamp) -> Pod:
        return replace(pod, unhealthy=not self.healthy, because=at.id)


class GroupBlocked(Event[Group]):
    """The group cannot reach its desired size. An empty reason means that it can again."""

    reason: str

    def words(self) -> str:
        return f"Cannot reach its size: {self.reason}." if self.reason else "No longer blocked."

    def change(self, group: Group, _: Stamp) -> Group:
        return replace(group, blocked=self.reason)

    @property
    def is_warning(self) -> bool:
        return bool(self.reason)


def _record_change_cause(world: World, owner: Ref | None, at: Stamp) -> None:
    if owner and (group := world.get(Group, owner.uid)):
        world.put(replace(group, last_change_cause=at.id))


def _record_data_host(world: World, pod: Pod) -> None:
    """Record the pod's host on its workload, if the pod is the first to write data there."""
    if not pod.host or not pod.template.spec.writes_to_host:
        return
    group = world.get(Group, pod.owner.uid) if pod.owner else None
    top = world.top_level(group) if group else None
    if top and pod.host != pod.pinned_host:
        world.put(replace(top, data_hosts=(*top.data_hosts, pod.host)))
    # The host remembers it too, in case the workload is deleted and applied again.
    applied = top if top and not pod.has_ordinal else pod
    if (host := world.host(pod.host)) and (pod.has_ordinal or not applied.owner):
        keys = data_keys(pod.namespace, applied.name, pod.template.spec) - set(host.data_keys)
        if keys:
            world.put(replace(host, data_keys=(*host.data_keys, *sorted(keys))))


def inherit_data_hosts(world: World, uid: Uid) -> None:
    """After a group or its pods change owner, record the hosts of their data on the new owner."""
    if group := world.get(Group, uid):
        top, pods = world.top_level(group), world.children(Pod, uid)
        writers = (pod for pod in pods if pod.active and pod.template.spec.writes_to_host)
        if unknown := Counter(pod.host for pod in writers if pod.host) - Counter(top.data_hosts):
            world.put(replace(top, data_hosts=(*top.data_hosts, *sorted(unknown.elements()))))


def _prefer_data_host(world: World, pod: Pod) -> None:
    """Move a stopping pod's host to the front, so that its replacement gets the same data."""
    group = world.get(Group, pod.owner.uid) if pod.owner else None
    if group and pod.host in (top := world.top_level(group)).data_hosts:
        data_hosts = sorted(top.data_hosts, key=lambda host: host != pod.host)
        world.put(replace(top, data_hosts=tuple(data_hosts)))


Events = (
    PodCreated
    | PodPlaced
    | PodUnplaced
    | PodAdopted
    | PodReleased
    | PodStopRequested
    | PodRemoved
    | PodProtected
    | PodMarked
    | GroupBlocked
)
