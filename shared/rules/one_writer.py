"""Data has one writer: which pods must not overlap, and how the gap between them is kept short.

A workload of one replica that writes to a claim or a hostPath is a lone writer, and so is each pod
of a StatefulSet. The agent enforces this. The data is on its host, and only it knows that a pod has
ended: the log forgets a pod that was deleted by force, or while its host was lost.
"""

from collections.abc import Iterable
from pathlib import PurePosixPath

from tidelog.shared.model.base import Ref, Resource, Seconds
from tidelog.shared.model.common.formatting import parse_duration
from tidelog.shared.model.compute.pod import WAITING_FOR_VOLUME, Pod, Waiting
from tidelog.shared.model.compute.pod_template import PodSpec
from tidelog.shared.model.compute.template_lookup import template_of
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import DRAIN_TIMEOUT, Group, Workload
from tidelog.shared.model.workloads.stateful_set import StatefulSet
from tidelog.shared.model.workloads.strategies import Recreate
from tidelog.shared.model.world import World
from tidelog.shared.rules.claims import claims_of, why_not_provisioned

SHORT_DRAIN: Seconds = 3
"""Long enough for an ordinary request. What is still open after it is taken for a stream."""
DATABASE_DRAIN: Seconds = 1
"""For a writer that does not speak HTTP. Its clients' pooled connections would never close."""


def why_wait(world: World, pod: Pod, running: Iterable[tuple[Ref, PodSpec]]) -> Waiting | None:
    """Why a pod may not start yet. `running` are the pods on its host that have not ended."""
    if problem := why_not_provisioned(world, pod):
        return Waiting(WAITING_FOR_VOLUME, problem)
    if pod.template.spec.writes_data or pod.template.spec.claim_names or pod.has_ordinal:
        for ref, spec in running:
            if ref.uid != pod.uid and _must_wait_for(world, pod, ref, spec):
                return Waiting(WAITING_FOR_VOLUME, f"{ref} uses the same data, and must end first")
    return None


def _must_wait_for(world: World, pod: Pod, ref: Ref, theirs: PodSpec) -> bool:
    ours = pod.template.spec
    if ref.namespace == pod.namespace:
        if pod.has_ordinal and ref.name == pod.name:
            return True
        single = (c for c in claims_of(world, pod) if "ReadWriteOncePod" in c.spec.access_modes)
        if any(claim.name in theirs.claim_names for claim in single):
            return True
        same_claim = not ours.written_claims.isdisjoint(theirs.written_claims)
    else:
        same_claim = False
    if not (same_claim or paths_overlap(ours, theirs)) or not is_lone_writer(world, pod):
        return False
    other = world.get(Pod, ref.uid)
    return other is None or _is_predecessor(world, other, pod)


def paths_overlap(ours: PodSpec, theirs: PodSpec) -> bool:
    return any(
        a.is_relative_to(b) or b.is_relative_to(a)
        for a in map(PurePosixPath, ours.written_paths)
        for b in map(PurePosixPath, theirs.written_paths)
    )


def _is_predecessor(world: World, other: Pod, pod: Pod) -> bool:
    """Different workloads may share data, so the pod of another counts only once it is leaving."""
    theirs = workload_of(world, other)
    if theirs is None and (other.owner or other.source):
        return True
    if not isinstance(theirs, Workload) or theirs is not workload_of(world, pod) or pod.has_ordinal:
        return other.stop is not None
    if isinstance(theirs, Deployment) and other.owner and other.owner != pod.owner:
        return isinstance(theirs.strategy, Recreate)
    return True


def workload_of(world: World, pod: Pod) -> Resource | None:
    """What owns the pod or released it or, above a ReplicaSet, its Deployment. None if deleted."""
    ref = pod.owner or (pod.source.ref if pod.source else None)
    found = world.resources.get(ref.uid) if ref else None
    if found and found.kind == "ReplicaSet" and found.owner:
        return world.resources.get(found.owner.uid)
    return found


def is_lone_writer(world: World, pod: Pod) -> bool:
    if pod.has_ordinal:
        return True
    if not pod.template.spec.writes_data:
        return False
    group = world.get(Group, pod.owner.uid) if pod.owner else None
    return group is None or max(group.size.desired, world.top_level(group).size.desired) <= 1


def stops_before_it_starts(world: World, workload: Workload) -> bool:
    """Whether replacing a pod may leave it with none for a moment."""
    if isinstance(workload, StatefulSet):
        return True
    if isinstance(workload, Deployment) and isinstance(workload.strategy, Recreate):
        return True
    template = template_of(world, workload) if workload.size.desired <= 1 else None
    return template is not None and template.spec.writes_data


def drain_timeout(world: World, pod: Pod) -> Seconds:
    """How long a stopping pod may keep its open connections before it is sent SIGTERM."""
    for source in filter(None, (workload_of(world, pod), pod)):
        if (own := parse_duration(source.annotations.get(DRAIN_TIMEOUT, ""))) is not None:
            return own
    usual = world.settings.drain_timeout
    if not _successor_waits(world, pod):
        return usual
    return min(usual, DATABASE_DRAIN if _is_database(world, pod) else SHORT_DRAIN)


def must_be_disconnected(world: World, pod: Pod) -> bool:
    """Whether the router closes its connections. PostgreSQL, for one, waits for them on SIGTERM."""
    return pod.status.drain_timed_out and _is_database(world, pod) and _successor_waits(world, pod)


def _successor_waits(world: World, pod: Pod) -> bool:
    """Whether a stopping pod holds up the one that replaces it."""
    workload = workload_of(world, pod)
    if not isinstance(workload, Workload):
        # If its owner was deleted, that may be applied again at once.
        return is_lone_writer(world, pod)
    if isinstance(workload, StatefulSet):
        return workload.ordinal_in(pod.name) in workload.ordinals
    if not workload.size.desired:
        return False
    if isinstance(workload, Deployment) and isinstance(workload.strategy, Recreate):
        group = world.get(Group, pod.owner.uid) if pod.owner else None
        if group and not group.size.desired:
            return True
    serving = (each for each in world.pods_of(workload) if each.active and each.ready)
    return is_lone_writer(world, pod) and not any(serving)


def _is_database(world: World, pod: Pod) -> bool:
    return pod.template.spec.writes_data and not any(
        listener.protocol == "HTTP"
        for attachment in pod.attachments
        if (service := world.get(Service, attachment.service.uid))
        for listener in service.listeners.get(attachment.router, ())
    )
