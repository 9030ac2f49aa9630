"""A StatefulSet's rolling update. It stops outdated pods, and the group manager replaces them."""

from collections.abc import Iterator

from tidelog.shared.model.base import Instant, Resource, Uid
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events.groups import PodStopRequested
from tidelog.shared.model.events.stateful_sets import StatefulSetRolledOut
from tidelog.shared.model.workloads.stateful_set import StatefulSet, revision_hash
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, earliest
from tidelog.shared.rules.stateful_set_state import StatefulSetState


def to_reconcile(world: World, resource: Resource) -> Iterator[Uid]:
    match resource:
        case StatefulSet():
            yield resource.uid
        case Pod(owner=owner) if owner and resource.has_ordinal:
            yield owner.uid
        case Host():
            yield from (each.uid for each in world.all(StatefulSet))


def update(world: World, stateful_set: StatefulSet, now: Instant) -> Decision:
    state, latest = StatefulSetState(world, stateful_set, now), stateful_set.latest
    if stateful_set.spec.update_strategy == "RollingUpdate" and (pod := _next_to_replace(state)):
        grace = pod.template.spec.termination_grace_period_seconds
        stop = PodStopRequested(
            "Outdated", grace, resource=pod.ref, owner=pod.owner, cause=stateful_set.applied
        )
        return Decision([stop])
    all_updated = all(revision_hash(pod) == latest.hash for pod in state.pods.values())
    # With no pods, nothing has shown that the revision works.
    if state.pods and state.is_steady and all_updated and stateful_set.rolled_out != latest.hash:
        ref, cause = stateful_set.ref, latest.applied
        return Decision(
            [StatefulSetRolledOut(latest.number, latest.hash, resource=ref, cause=cause)]
        )
    return Decision(wake_at=earliest(state.available_times, now))


def _next_to_replace(state: StatefulSetState) -> Pod | None:
    """The highest outdated pod, while all are available. Otherwise, one that is down anyway.

    Kubernetes waits for a broken pod to become ready, even after the template is put right.
    """
    if state.is_steady:
        return state.pods[state.outdated[-1]] if state.outdated else None
    stateful_set = state.stateful_set
    down = {n: pod for n in state.unavailable if (pod := state.pods.get(n))}
    for ordinal, pod in down.items():
        proven, wanted = stateful_set.rolled_out, stateful_set.revision_for(ordinal).hash
        # Nothing is risked if the pod has never worked, or if the wanted revision is known to.
        is_safe = not pod.status.was_ready or wanted == proven
        if pod.active and not pod.ready and is_safe and revision_hash(pod) not in {proven, wanted}:
            return pod
    # The latest revision may be the broken one, so it gets no second pod while its first is down.
    if all(ordinal in state.outdated for ordinal in down) and state.unavailable:
        first = down.get(state.unavailable[0])
        if first and first.active and not first.ready:
            return first
    return None
