"""A ReplicaSet owns exactly the pods that its selector matches, as in Kubernetes."""

from tidelog.services.group_manager.group_state import GroupState
from tidelog.services.group_manager.pod_lifecycle import MAX_PODS_PER_COMMIT
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.groups import PodAdopted, PodReleased


def adopt_and_release(state: GroupState) -> list[AnyEvent]:
    """Release the pods that no longer match, and adopt the ownerless ones that do."""
    group, selector = state.group, state.group.spec.selector
    if selector is None:
        return []
    events: list[AnyEvent] = [
        PodReleased(resource=pod.ref, owner=group.ref, cause=pod.labelled_by or group.applied)
        for pod in state.pods
        if pod.active and not selector.matches(pod.labels)
    ]
    orphans = state.world.ownerless(Pod, "Pod", group.namespace)
    for pod in sorted(orphans, key=lambda pod: pod.uid):
        if pod.active and selector.matches(pod.labels):
            cause = max(group.applied, pod.because, pod.labelled_by or pod.because)
            events.append(PodAdopted(resource=pod.ref, owner=group.ref, cause=cause))
    return events[:MAX_PODS_PER_COMMIT]
