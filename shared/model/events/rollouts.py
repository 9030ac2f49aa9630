"""What the rollout controller writes: a Deployment's ReplicaSets, and their sizes."""

from msgspec.structs import replace

from tidelog.shared.model.base import Ref, Stamp
from tidelog.shared.model.events.base import Event, name_is_taken
from tidelog.shared.model.text import count
from tidelog.shared.model.workloads import Deployment, Group, GroupSpec, Revision, Size
from tidelog.shared.model.world import World


class SetEvent(Event[Group], kw_only=True):
    owner: Ref

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.owner,)


class RevisionStarted(SetEvent):
    """A template became the current one. It gets a new, empty set, or its old one back."""

    revision: Revision
    spec: GroupSpec | None = None

    def words(self) -> str:
        how = "Created" if self.spec else "Taken up again"
        return f"{how} for revision {self.revision.number} of {self.owner}."

    def fold(self, world: World, at: Stamp) -> None:
        deployment = world.get(Deployment, self.owner.uid)
        group = world.get(Group, self.resource.uid) or self._create(world, at)
        if deployment and group:
            world.put(replace(group, revision=self.revision, applied=at.id, because=at.id))
            world.put(replace(deployment, revision=self.revision.number, because=at.id))

    def _create(self, world: World, at: Stamp) -> Group | None:
        if not self.spec or not self.spec.template or name_is_taken(world, self.resource):
            return None
        return Group(
            ref=self.resource,
            created=at.time,
            labels=self.spec.template.metadata.labels,
            owner=self.owner,
            spec=self.spec,
            applied=at.id,
            because=at.id,
            size=Size(0),
            sized_by=at.id,
            upset_by=at.id,
        )


class SetAdopted(SetEvent):
    revision: Revision

    def words(self) -> str:
        return f"Adopted by {self.owner}, whose selector it matches."

    def fold(self, world: World, at: Stamp) -> None:
        deployment, group = (
            world.get(Deployment, self.owner.uid),
            world.get(Group, self.resource.uid),
        )
        if deployment and group:
            adopted = replace(group, owner=self.owner, revision=self.revision, because=at.id)
            world.put(replace(adopted, requests=(), activity=None))
            revision = max(deployment.revision, self.revision.number)
            world.put(replace(deployment, revision=revision, homes=deployment.homes + group.homes))


class SetScaled(SetEvent):
    old: int
    new: int
    revision: Revision
    available: int
    """How many pods the Deployment had available, over all its sets."""

    def words(self) -> str:
        return (
            f"Scaled from {self.old} to {count(self.new, 'pod')} by {self.owner}, which wants "
            f"{self.revision.replicas}, allows {self.revision.max_replicas} "
            f"and has {self.available} available."
        )

    def change(self, group: Group, at: Stamp) -> Group:
        return replace(
            group,
            size=Size(self.new),
            revision=self.revision,
            sized_by=at.id,
            upset_by=at.id,
            because=at.id,
        )


class RolledOut(Event[Deployment]):
    revision: int

    def words(self) -> str:
        return f"Revision {self.revision} is rolled out: all its pods are available, and no others."

    def change(self, deployment: Deployment, at: Stamp) -> Deployment:
        return replace(deployment, rolled_out=self.revision, because=at.id)


Events = RevisionStarted | SetAdopted | SetScaled | RolledOut
