"""Events that the registry writes when users apply, label or delete resources."""

from msgspec.structs import replace

from tidelog.shared.model.base import Labels, Resource, Stamp, edit_labels
from tidelog.shared.model.document import AnySpec
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.events.groups import inherit_data_hosts
from tidelog.shared.model.kinds import KINDS
from tidelog.shared.model.world import World


class Created(Event[Resource]):
    spec: AnySpec
    labels: Labels = {}
    annotations: Labels = {}

    def words(self) -> str:
        return self.spec.creation_message()

    def fold(self, world: World, at: Stamp) -> None:
        if world.is_taken(self.resource) and not self.spec.name_scope:
            return
        cls = KINDS[self.resource.kind].resource
        world.put(
            cls.create(
                self.resource, self.spec, at, labels=self.labels, annotations=self.annotations
            )
        )


class Updated(Event[Resource]):
    spec: AnySpec
    fields: tuple[str, ...]
    """The top-level fields of the spec that changed."""

    def words(self) -> str:
        return self.spec.update_message(self.fields)

    def fold(self, world: World, at: Stamp) -> None:
        if resource := world.get(Resource, self.resource.uid):
            world.put(resource.update(self.spec, self.fields, at, world))
            for child in resource.update_children(self.spec, world):
                world.put(child)


class Labelled(Event[Resource]):
    """Labels or annotations were set. A value of None removes one."""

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
            labels=edit_labels(resource.labels, self.labels),
            annotations=edit_labels(resource.annotations, self.annotations),
            keys_by_hand=(*earlier, *added),
            labelled_by=at.id,
        )


class Deleted(Event[Resource]):
    """The resource is removed at once. Its children are then cleaned up by their controllers."""

    orphan: bool = False

    def words(self) -> str:
        return "Deleted, leaving what it owned." if self.orphan else "Deleted."

    def apply_side_effects(self, world: World, resource: Resource, at: Stamp) -> None:
        world.drop(resource)
        for child in world.children(Resource, resource.uid):
            world.put(replace(child, owner=None if self.orphan else child.owner, because=at.id))
            if self.orphan:
                inherit_data_hosts(world, child.uid)


Events = Created | Updated | Labelled | Deleted
