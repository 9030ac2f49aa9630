"""What users ask for."""

from typing import Any

from msgspec.structs import replace

from tidelog.shared.model.base import Instant, Labels, Resource, Stamp
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.events.groups import inherit_homes
from tidelog.shared.model.kinds import KINDS, AnySpec, known_by
from tidelog.shared.model.scaling.autoscaler import Autoscaler
from tidelog.shared.model.scaling.scheduled_action import Schedule, ScheduleSpec
from tidelog.shared.model.workloads.deployment import Deployment, DeploymentSpec, Restarting
from tidelog.shared.model.workloads.group import GroupSpec, WorkloadSpec
from tidelog.shared.model.world import World


class Created(Event[Resource]):
    spec: AnySpec
    labels: Labels = {}
    annotations: Labels = {}

    def words(self) -> str:
        if isinstance(self.spec, WorkloadSpec):
            return f"Created, with a size of {count(self.spec.first_size.desired, 'pod')}."
        return "Created."

    def fold(self, world: World, at: Stamp) -> None:
        if known_by(self.spec) or not world.is_taken(self.resource):
            world.put(self.create(at))

    def create(self, at: Stamp) -> Resource:
        sizes: dict[str, Any] = {}
        if isinstance(self.spec, WorkloadSpec):
            sizes |= {"size": self.spec.first_size, "sized_by": at.id}
        if isinstance(self.spec, GroupSpec):
            sizes |= {"upset_by": at.id}
        if isinstance(self.spec, ScheduleSpec):
            sizes |= {"settled": at.time}
        return KINDS[self.resource.kind].resource(
            ref=self.resource,
            created=at.time,
            labels=self.labels,
            annotations=self.annotations,
            spec=self.spec,
            applied=at.id,
            because=at.id,
            **sizes,
        )


class Updated(Event[Resource]):
    spec: AnySpec
    fields: tuple[str, ...]
    """The parts of the spec that differ."""

    def words(self) -> str:
        return f"Updated: {', '.join(self.fields)} changed."

    def change(self, resource: Resource, at: Stamp) -> Resource:
        generation = resource.generation + 1
        if isinstance(resource, Schedule) and isinstance(self.spec, ScheduleSpec):
            resource = resource.retimed(self.spec, at.time)
        if isinstance(resource, Autoscaler) and "bounds" in self.fields:
            resource = replace(resource, moved_bounds=None, bounded_by=None)
        if isinstance(resource, Deployment) and self._restarts_at(at.time):
            resource = replace(resource, restarting=Restarting(at.time, at.id, by_command=True))
        return replace(
            resource, spec=self.spec, generation=generation, applied=at.id, because=at.id
        )

    def _restarts_at(self, time: Instant) -> bool:
        asked = self.spec.restart_at if isinstance(self.spec, DeploymentSpec) else None
        return "restartAt" in self.fields and asked == time

    def ripple(self, world: World, before: Resource, _: Stamp) -> None:
        if "podLabels" in self.fields and isinstance(self.spec, GroupSpec):
            # Running pods join a new load balancer at once, and leave an old one.
            changes: dict[str, str | None] = dict.fromkeys(before.spec.pod_labels)
            for pod in world.children(Pod, before.uid):
                world.put(replace(pod, labels=_edited(pod.labels, changes | self.spec.pod_labels)))
        # A bound that a schedule has moved, and that the file has not changed, stays.
        after = world.get(Autoscaler, before.uid)
        if after and isinstance(before, Autoscaler) and before.moved_bounds:
            live, given = before.moved_bounds, after.spec.bounds.as_resize
            if any(not each.dry_run for each in world.users(Schedule, before)):
                kept = live.resized(
                    given.changed_bounds(before.spec.bounds.as_resize, live.as_size)
                )
                world.put(replace(after, moved_bounds=kept, bounded_by=before.bounded_by))


class Labelled(Event[Resource]):
    """Labels and annotations were set, or with None removed."""

    labels: dict[str, str | None] = {}
    annotations: dict[str, str | None] = {}
    by_hand: bool = False

    def words(self) -> str:
        changes = (
            f"{key}-" if value is None else f"{key}={value}"
            for key, value in (self.labels | self.annotations).items()
        )
        return f"{'Labelled' if self.labels else 'Annotated'} {', '.join(changes)}."

    def change(self, resource: Resource, at: Stamp) -> Resource:
        changes = self.labels | self.annotations
        earlier = (key for key in resource.keys_by_hand if key not in changes)
        added = (key for key, value in changes.items() if self.by_hand and value is not None)
        return replace(
            resource,
            labels=_edited(resource.labels, self.labels),
            annotations=_edited(resource.annotations, self.annotations),
            keys_by_hand=(*earlier, *added),
            labelled_by=at.id,
        )


def _edited(old: Labels, changes: dict[str, str | None]) -> Labels:
    return {key: value for key, value in (old | changes).items() if value is not None}


class Deleted(Event[Resource]):
    """It is gone at once. Whoever manages what it owned then finds that without an owner."""

    orphan: bool = False

    def words(self) -> str:
        return "Deleted, leaving what it owned." if self.orphan else "Deleted."

    def ripple(self, world: World, resource: Resource, at: Stamp) -> None:
        world.drop(resource)
        for child in world.children(Resource, resource.uid):
            world.put(replace(child, owner=None if self.orphan else child.owner, because=at.id))
            if self.orphan:
                inherit_homes(world, child.uid)


Events = Created | Updated | Labelled | Deleted
