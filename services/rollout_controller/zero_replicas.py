"""A rollout while its workload has no replicas.

Having no pods proves nothing about a version. A sleeping workload therefore runs one trial pod of
it, and one that a user has scaled to zero waits to be scaled up. Steps that judge a version by its
traffic wait for the workload to wake.
"""

from collections.abc import Iterator
from dataclasses import replace

from tidelog.services.rollout_controller import progress_deadline
from tidelog.services.rollout_controller.strategies.common import NextState
from tidelog.services.rollout_controller.strategies.recreate import waits_for_old_pods
from tidelog.shared.model.base import Resource, Uid
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.progress import IdleChanged, RevisionProved
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.strategies import Recreate
from tidelog.shared.model.world import World
from tidelog.shared.rules.rollout_state import RolloutState


def to_reconcile(world: World, resource: Resource) -> Iterator[Uid]:
    """Its autoscalers decide whether a workload with no replicas is asleep."""
    if isinstance(resource, Scaler):
        target = world.find(Deployment, resource.namespace, resource.spec.target)
        if target and not target.size.desired:
            yield target.uid


def record(rollout: RolloutState) -> list[AnyEvent]:
    """Record that the workload has lost or regained its replicas, or that a trial has passed."""
    if not rollout.under_way:
        return []
    ref, number, progress = rollout.deployment.ref, rollout.deployment.revision, rollout.progress
    if rollout.idle != progress.idle:
        changed = IdleChanged(
            rollout.idle,
            # A deadline that is running goes on, or frequent wakes would put it off for ever.
            restarts_deadline=progress_deadline.expires_at(rollout) is None,
            # An inconclusive run still needs a person's decision.
            restarts_analysis=not (progress.idle or rollout.inconclusive),
            revision=number,
            resource=ref,
            cause=rollout.cause,
        )
        return [changed]
    if rollout.idle and not rollout.proven and rollout.latest and rollout.latest.available:
        return [RevisionProved(revision=number, resource=ref, cause=progress.by)]
    return []


def adjust(rollout: RolloutState, state: NextState) -> NextState:
    """Correct what a strategy asks for, at zero replicas and on the way up from there."""
    new, stable = rollout.latest, rollout.stable
    if new and rollout.needs_trial and not waits_for_old_pods(rollout, new):
        return replace(state, sizes={new: max(1, state.sizes.get(new, 0))}, reached=False)
    if new and stable and _stable_starts_first(rollout):
        sizes = {stable: rollout.replicas, new: min(new.size, rollout.limits.surge)}
        return replace(state, sizes=sizes, reached=False)
    return state


def _stable_starts_first(rollout: RolloutState) -> bool:
    """Whether it is scaling up from zero with a new version, and has no trial pod to serve from.

    Strategies that split traffic keep the stable version anyway, and Recreate never runs both.
    """
    new, stable, strategy = rollout.candidate, rollout.stable, rollout.strategy
    if not (new and stable) or strategy.splits_traffic or isinstance(strategy, Recreate):
        return False
    is_serving = any(version.available for version in rollout.versions)
    return rollout.replicas > 0 and stable.revision.replicas == 0 and not is_serving
