"""The control loop of StatefulSets. The rollout controller stops the pods that an update replaces.

A name is taken until its pod is removed, so no ordinal ever has two pods.
"""

from collections.abc import Iterator
from itertools import islice

from tidelog.services.group_manager.placement import Placer, earlier_hosts
from tidelog.services.group_manager.pod_lifecycle import (
    MAX_PODS_PER_COMMIT,
    clean_up,
    record_placement,
    stop,
)
from tidelog.shared.model.base import Ref, Target, derive_uid
from tidelog.shared.model.compute.pod import Pod, Source
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.groups import GroupBlocked, PodAdopted
from tidelog.shared.model.events.registry import Created
from tidelog.shared.model.events.stateful_sets import StatefulPodCreated
from tidelog.shared.model.storage.claim import claim_named
from tidelog.shared.rules.stateful_set_state import StatefulSetState


def step(state: StatefulSetState) -> list[AnyEvent]:
    """The first step that has anything to do."""
    stateful_set, pods = state.stateful_set, list(state.pods.values())
    placer = Placer(state.world, pods, namespace=stateful_set.namespace)
    steps = (
        clean_up(state.world, pods),
        _adopt(state),
        _scale_in(state),
        _create_claims(state),
        (event for pod in pods for event in _place(pod, placer)),
        _create_pods(state, placer),
        _leave_draining_host(state, placer),
        _record_blocked_reason(state),
    )
    batches = (list(islice(events, MAX_PODS_PER_COMMIT)) for events in steps)
    return next(filter(None, batches), [])


def _adopt(state: StatefulSetState) -> Iterator[AnyEvent]:
    """Take back the pods that a delete with --cascade=orphan left behind."""
    stateful_set = state.stateful_set
    orphans = state.world.ownerless(Pod, "Pod", stateful_set.namespace)
    for pod in sorted(orphans, key=lambda pod: pod.name):
        is_ours = stateful_set.ordinal_in(pod.name) is not None
        if is_ours and pod.active and stateful_set.spec.selector.matches(pod.labels):
            cause = max(stateful_set.applied, pod.because)
            yield PodAdopted(resource=pod.ref, owner=stateful_set.ref, cause=cause)


def _scale_in(state: StatefulSetState) -> Iterator[AnyEvent]:
    stateful_set = state.stateful_set
    for pod in state.surplus[: 1 if _is_ordered(state) else None]:
        if pod.stop is None:
            yield stop(pod, "Surplus", stateful_set.sized_by)
    # Only an adopted pod can end by itself.
    for pod in state.pods.values():
        if pod.finished and pod.stop is None and pod not in state.surplus:
            yield stop(pod, "Unhealthy", pod.status.because or pod.because, "it has ended")


def _is_ordered(state: StatefulSetState) -> bool:
    return state.stateful_set.spec.pod_management_policy == "OrderedReady"


def _due(state: StatefulSetState) -> list[int]:
    """The ordinals whose pods should be created now."""
    candidates = state.unavailable[: 1 if _is_ordered(state) else None]
    return [ordinal for ordinal in candidates if ordinal not in state.pods]


def _create_claims(state: StatefulSetState) -> Iterator[AnyEvent]:
    """The claims have no owner, so that nothing deletes them along with the set."""
    world, stateful_set = state.world, state.stateful_set
    pending = [ordinal for ordinal, pod in state.pods.items() if pod.active and not pod.host]
    for ordinal in (*pending, *_due(state)):
        for template in stateful_set.spec.claim_templates:
            target = claim_named(template.claim_name(stateful_set.pod_name(ordinal)))
            uid = derive_uid(stateful_set.uid, target.name, world.position)
            ref = Ref(target.kind, stateful_set.namespace, target.name, uid)
            if not world.is_taken(ref):
                labels = template.labels | stateful_set.spec.selector.match_labels
                cause = stateful_set.last_change_cause
                yield Created(
                    template.spec, labels, template.annotations, resource=ref, cause=cause
                )


def _place(pod: Pod, placer: Placer) -> list[AnyEvent]:
    if pod.host or not pod.active:
        return []
    return record_placement(pod, placer.place(pod.template.spec, pod.pinned_host))


def _create_pods(state: StatefulSetState, placer: Placer) -> Iterator[AnyEvent]:
    world, stateful_set = state.world, state.stateful_set
    free = (ordinal for ordinal in _due(state) if not _pod_named_for(state, ordinal))
    for serial, ordinal in enumerate(free, start=stateful_set.launched + 1):
        name, namespace = stateful_set.pod_name(ordinal), stateful_set.namespace
        spec = stateful_set.pod_template(ordinal, stateful_set.revision_for(ordinal)).spec
        pinned_host = next(earlier_hosts(world, namespace, name, spec), None)
        placement = placer.place(spec, pinned_host)
        yield StatefulPodCreated(
            Source(stateful_set.ref, stateful_set.generation),
            serial,
            ordinal=ordinal,
            host=placement.host,
            pinned_host=pinned_host,
            unplaced=placement.unplaced,
            resource=Ref("Pod", namespace, name, derive_uid(stateful_set.uid, serial)),
            owner=stateful_set.ref,
            cause=stateful_set.last_change_cause,
        )


def _pod_named_for(state: StatefulSetState, ordinal: int) -> Pod | None:
    stateful_set = state.stateful_set
    target = Target("Pod", stateful_set.pod_name(ordinal))
    return state.world.find(Pod, stateful_set.namespace, target)


def _leave_draining_host(state: StatefulSetState, placer: Placer) -> Iterator[AnyEvent]:
    """A pod with no data on its host moves, one at a time, and stops before it starts again."""
    for pod in reversed(state.pods.values()) if state.is_steady else ():
        host = state.world.host(pod.host or "")
        if host and host.draining and pod.movable and placer.find(pod.template.spec).host:
            yield stop(pod, "Evicted", host.because)
            return


def _record_blocked_reason(state: StatefulSetState) -> Iterator[AnyEvent]:
    stateful_set, reason = state.stateful_set, _blocked_reason(state)
    if reason != stateful_set.blocked:
        yield GroupBlocked(reason, resource=stateful_set.ref, cause=stateful_set.last_change_cause)


def _blocked_reason(state: StatefulSetState) -> str:
    """Waiting for a pod to start or stop is ordinary. Waiting for one that is stuck is not."""
    name_conflicts = [pod for ordinal in _due(state) if (pod := _pod_named_for(state, ordinal))]
    for pod in (*state.pods.values(), *name_conflicts):
        host = state.world.host(pod.host or "")
        if pod.stop and host and host.lost:
            return f"{pod.ref} may still be running on {host.name}, which is lost"
    for pod in name_conflicts:
        if not pod.stop:
            return f"{pod.ref} exists, and is not one of its pods"
    if _is_ordered(state) and any(ordinal not in state.pods for ordinal in state.unavailable):
        first = state.pods.get(state.unavailable[0])
        if first and first.active and not (first.ready or first.launching):
            return f"its pods start in order, and {first.ref} is not ready"
    return ""
