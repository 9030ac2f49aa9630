from collections.abc import Iterator

from tidelog.services.rollout_controller import analysis
from tidelog.services.rollout_controller.deployment import reconcile
from tidelog.shared import sizing
from tidelog.shared.model.answers import Refused
from tidelog.shared.model.base import Instant, Resource, Uid
from tidelog.shared.model.events.registry import Deleted
from tidelog.shared.model.inputs import Input, Look, Scale
from tidelog.shared.model.pods import Pod
from tidelog.shared.model.workloads import Deployment, Group
from tidelog.shared.model.world import World
from tidelog.shared.rules import Decision, Rules


def decide(world: World, given: Input, now: Instant) -> Decision:
    if analysis.concerns(world, given):
        return analysis.decide(world, given, now)
    match given:
        case Look(uid) if deployment := world.get(Deployment, uid):
            return reconcile(world, deployment, now)
        case Look(uid):
            # A Deployment that is gone may have left sets behind.
            left = sorted(world.children(Group, uid), key=lambda group: group.uid)
            return Decision([Deleted(resource=group.ref, cause=group.because) for group in left])
        case Scale():
            return sizing.scale(world, given)
    raise Refused(f"the rollout controller does not take {type(given).__name__}")


def wakes(world: World, resource: Resource) -> Iterator[Uid]:
    yield from analysis.wakes(world, resource)
    match resource:
        case Deployment():
            yield resource.uid
        case Group(owner=owner) if owner:
            yield owner.uid
        case Group() if resource.kind == "ReplicaSet" and resource.labels:
            for deployment in world.ownerless(Deployment, "Deployment", resource.namespace):
                if deployment.spec.selector.matches(resource.labels):
                    yield deployment.uid
        case Pod(owner=owner) if owner and (group := world.get(Group, owner.uid)) and group.owner:
            yield group.owner.uid


RULES = Rules(decide, wakes)
