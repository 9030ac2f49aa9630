"""Stopping, removing and placing pods, whether or not they are in a group."""

from tidelog.services.group_manager.placement import Placement, Placer, earlier_hosts
from tidelog.shared.model.base import Cause
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.groups import (
    PodPlaced,
    PodRemoved,
    PodStopRequested,
    PodUnplaced,
    StopReason,
)
from tidelog.shared.model.world import World

MAX_PODS_PER_COMMIT = 500
"""The most pods that one commit creates, stops or otherwise changes."""


def stop(pod: Pod, reason: StopReason, cause: Cause, detail: str = "") -> PodStopRequested:
    grace = pod.template.spec.termination_grace_period_seconds
    return PodStopRequested(
        reason, grace, detail=detail, resource=pod.ref, owner=pod.owner, cause=cause
    )


def clean_up(world: World, pods: list[Pod]) -> list[AnyEvent]:
    """Stop the pods whose owner or host is gone, and remove those that have stopped."""
    hosts = {host.name: host for host in world.all(Host)}
    events: list[AnyEvent] = []
    for pod in pods:
        host = hosts.get(pod.host or "")
        if pod.stop:
            if pod.status.stopped or pod.stop.force or host is None or _is_given_up(pod, host):
                events.append(PodRemoved(resource=pod.ref, cause=pod.because))
        elif world.owner_is_gone(pod):
            events.append(stop(pod, "OwnerGone", pod.because))
        elif pod.host and host is None:
            events.append(stop(pod, "HostLost", f"the deletion of Host/{pod.host}"))
        elif host and _is_given_up(pod, host) and pod.movable:
            events.append(stop(pod, "HostLost", host.because))
    return events[:MAX_PODS_PER_COMMIT]


def _is_given_up(pod: Pod, host: Host) -> bool:
    """If a lost host returns, its agent stops any pod that has been removed meanwhile.

    A StatefulSet's pod keeps its name until then, as its successor might start on another host.
    """
    return host.lost and not pod.has_ordinal


def place_bare_pod(world: World, pod: Pod) -> list[AnyEvent]:
    if pod.host or not pod.active:
        return []
    spec = pod.template.spec
    pinned_host = pod.pinned_host or next(earlier_hosts(world, pod.namespace, pod.name, spec), None)
    return record_placement(pod, Placer(world, namespace=pod.namespace).place(spec, pinned_host))


def record_placement(pod: Pod, placement: Placement) -> list[AnyEvent]:
    if placement.host:
        return [PodPlaced(placement.host, placement.zone, resource=pod.ref, cause=pod.because)]
    if placement.unplaced != pod.unplaced:
        return [PodUnplaced(placement.unplaced, resource=pod.ref, cause=pod.because)]
    return []
