"""Events that the rollout controller writes about ReplicaSets and Services."""

from msgspec import field
from msgspec.structs import replace

from tidelog.shared.model.base import Labels, Ref, Stamp
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import PodMetadata
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.network.service import Service, Steering
from tidelog.shared.model.workloads.deployment import Deployment, Progress
from tidelog.shared.model.workloads.group import Group, GroupSpec, Revision, Size
from tidelog.shared.model.workloads.strategies import percent
from tidelog.shared.model.world import World


class SetEvent(Event[Group], kw_only=True):
    owner: Ref

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.owner,)


class RevisionStarted(SetEvent):
    """A new revision starts. It gets a new, empty ReplicaSet, or reuses one with its template."""

    revision: Revision
    plan_hash: str = field(name="course")
    spec: GroupSpec | None = None

    def words(self) -> str:
        how = "Created" if self.spec else "Reused"
        return f"{how} for revision {self.revision.number} of {self.owner}."

    def fold(self, world: World, at: Stamp) -> None:
        deployment = world.get(Deployment, self.owner.uid)
        group = world.get(Group, self.resource.uid) or self._create(world, at)
        if deployment and group:
            world.put(replace(group, revision=self.revision, applied=at.id, because=at.id))
            number = self.revision.number
            progress = Progress(self.plan_hash, at.time, at.id, at.time, at.time)
            if restarting := deployment.restarting:
                deployment = replace(deployment, restarting=replace(restarting, cancelled=True))
            world.put(replace(deployment, revision=number, progress=progress, because=at.id))

    def _create(self, world: World, at: Stamp) -> Group | None:
        if not self.spec or not self.spec.template or world.is_taken(self.resource):
            return None
        labels = self.spec.template.metadata.labels
        return Group.create(
            self.resource, self.spec, at, labels=labels, owner=self.owner, size=Size(0)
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
            world.put(
                replace(
                    deployment,
                    revision=revision,
                    data_hosts=deployment.data_hosts + group.data_hosts,
                )
            )


class SetScaled(SetEvent):
    old: int
    new: int
    revision: Revision
    available: int
    """How many pods the Deployment had available, in all its ReplicaSets."""

    def words(self) -> str:
        scaled = f"Scaled from {self.old} to {count(self.new, 'pod')} by {self.owner}"
        if self.new and not self.revision.replicas:
            return f"{scaled}, which has no replicas, to try revision {self.revision.number}."
        return (
            f"{scaled}, which wants "
            f"{self.revision.replicas}, allows {self.revision.max_replicas} "
            f"and has {self.available} available."
        )

    def change(self, group: Group, at: Stamp) -> Group:
        return replace(
            group,
            size=Size(self.new),
            revision=self.revision,
            sized_by=at.id,
            last_change_cause=at.id,
            because=at.id,
        )


class ChangeCauseNoted(SetEvent):
    change_cause: str

    def words(self) -> str:
        return f"Its change cause is now: {self.change_cause or 'none'}."

    def change(self, group: Group, _: Stamp) -> Group:
        if group.revision is None:
            return group
        return replace(group, revision=replace(group.revision, change_cause=self.change_cause))


class RoleGiven(SetEvent):
    """Sets Argo's ephemeral metadata, such as canaryMetadata, on running pods and new ones."""

    role: PodMetadata

    def words(self) -> str:
        carried = (self.role.labels | self.role.annotations).items()
        listed = ", ".join(f"{key}={value}" for key, value in carried)
        return f"Its pods' ephemeral metadata is now: {listed or 'none'}."

    def change(self, group: Group, _: Stamp) -> Group:
        return replace(group, role=self.role)

    def apply_side_effects(self, world: World, group: Group, _: Stamp) -> None:
        old, new = group.role, self.role
        for pod in world.children(Pod, group.uid):
            own = pod.template.metadata
            labels = _without_role(pod.labels, old.labels, own.labels) | new.labels
            notes = (
                _without_role(pod.annotations, old.annotations, own.annotations) | new.annotations
            )
            world.put(replace(pod, labels=labels, annotations=notes))


def _without_role(carried: Labels, role: Labels, own: Labels) -> Labels:
    """Remove a role's keys, and restore any of the template's own values that they replaced."""
    kept = {key: value for key, value in carried.items() if key not in role}
    return kept | {key: value for key, value in own.items() if key in role}


class Steered(Event[Service]):
    """A Rollout took control of a Service or shifted its traffic. No `steering` releases it."""

    rollout: Ref
    steering: Steering | None = None

    def words(self) -> str:
        steering = self.steering
        if steering is None:
            return f"Released by {self.rollout}, so it selects every version again."
        words = f"Routed by {self.rollout} to version {steering.version}"
        if steering.canary:
            share = percent(steering.weight, steering.out_of)
            words += f", with {share} of its traffic for {steering.canary}"
        if steering.routes:
            words += f", and all that matches {', '.join(r.name for r in steering.routes)}"
        return f"{words}."

    def change(self, service: Service, at: Stamp) -> Service:
        return replace(service, steering=self.steering, steered_by=at.id, because=at.id)

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.rollout,)


Events = RevisionStarted | SetAdopted | SetScaled | ChangeCauseNoted | RoleGiven | Steered
