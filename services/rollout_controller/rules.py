"""The rollout controller's entry point: what handles each input, and which changes wake what."""

from collections.abc import Iterator

from tidelog.services.rollout_controller import (
    analysis,
    promote_abort_retry,
    revisions,
    stateful_sets,
    traffic,
    zero_replicas,
)
from tidelog.services.rollout_controller.reconcile import reconcile
from tidelog.services.rollout_controller.releases import rules as releases
from tidelog.shared.model.base import Instant, Resource, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.release import Release
from tidelog.shared.model.events.registry import Deleted
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import Abort, Input, Promote, Reconcile, Retry, Scale
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.workloads.stateful_set import StatefulSet
from tidelog.shared.model.world import World
from tidelog.shared.rules import resize
from tidelog.shared.rules.decision import Decision, Rules


def decide(world: World, given: Input, now: Instant) -> Decision:
    if analysis.handles(world, given):
        return analysis.decide(world, given, now)
    match given:
        case Reconcile(uid):
            return _look(world, uid, now)
        case Scale():
            return resize.scale(world, given)
        case Promote():
            return promote_abort_retry.promote(world, given, now)
        case Abort():
            return promote_abort_retry.abort(world, given, now)
        case Retry():
            return promote_abort_retry.retry(world, given, now)
    raise Refused(f"the rollout controller does not take {type(given).__name__}")


def _look(world: World, uid: Uid, now: Instant) -> Decision:
    match world.resources.get(uid):
        case Deployment() as deployment:
            return reconcile(world, deployment, now)
        case StatefulSet() as stateful_set:
            return stateful_sets.update(world, stateful_set, now)
        case Release() as release:
            return releases.reconcile(world, release, now)
        case Service() as service:
            return Decision(traffic.release(world, service))
        case None:
            # The owner has been deleted, so delete its ReplicaSets too.
            left = sorted(world.children(Group, uid), key=lambda group: group.uid)
            return Decision([Deleted(resource=group.ref, cause=group.because) for group in left])
    # Any other resource, and whatever it owns, belongs to another controller.
    return Decision()


def to_reconcile(world: World, resource: Resource) -> Iterator[Uid]:
    yield from analysis.to_reconcile(world, resource)
    yield from stateful_sets.to_reconcile(world, resource)
    yield from zero_replicas.to_reconcile(world, resource)
    yield from releases.to_reconcile(world, resource)
    match resource:
        case Deployment():
            yield resource.uid
            for used in resource.uses():
                if service := world.find(Service, resource.namespace, used):
                    yield service.uid
            yield from (rollout.uid for rollout in world.referrers(Deployment, resource))
        case Service():
            if resource.steering:
                yield resource.uid
            yield from (rollout.uid for rollout in world.referrers(Deployment, resource))
        case Group(owner=owner) if owner:
            yield owner.uid
        case Group() if resource.kind == "ReplicaSet" and resource.labels:
            yield from (d.uid for d in world.all(Deployment) if revisions.would_adopt(d, resource))
        case Pod(owner=owner) if owner and (group := world.get(Group, owner.uid)) and group.owner:
            yield group.owner.uid


RULES = Rules(decide, to_reconcile)
