"""Moving a pod off a draining host, or to another zone: launch a replacement, then stop it."""

from tidelog.services.group_manager.group_state import GroupState
from tidelog.services.group_manager.launching import Launcher
from tidelog.services.group_manager.pod_lifecycle import stop
from tidelog.services.group_manager.zone_rebalancing import pods_in_overfull_zones
from tidelog.shared.model.base import Cause
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events import AnyEvent


def finish_moves(state: GroupState) -> list[AnyEvent]:
    """Stop the pods whose replacements are available. During a refresh, that decides."""
    if state.group.refresh or not state.allows("Terminate"):
        return []
    events: list[AnyEvent] = []
    for pod, replacement in state.being_replaced:
        since = replacement.available_from(state.group.spec.min_ready_seconds, state.now)
        available = since is not None and since <= state.now
        # An unready pod serves no traffic, and its replacement may never be ready either.
        if available or not (pod.ready or pod.launching):
            events.append(stop(pod, "Moved", replacement.applied))
    return events


def start_move(state: GroupState, launcher: Launcher) -> list[AnyEvent]:
    """Start at most one move, so that the next choice takes this one into account."""
    busy = state.shortfall or state.group.refresh or len(state.being_replaced) >= state.batch_size
    if busy or state.template is None or not state.allows("Launch"):
        return []
    hosts = state.world.all(Host)
    draining = {host.name: host for host in hosts if host.draining}
    zones = state.group.spec.zones if state.allows("AZRebalance") else ()
    if not draining and not zones:
        return []
    # Do not move a pod that is itself replacing another, or one that has exited and is in back-off.
    movable = {pod.uid for pod in state.members if pod.host and pod.movable and pod.active}
    movable -= {replacement.uid for _, replacement in state.being_replaced}
    destination = launcher.placer.find(state.template.spec)
    if destination.host is None:
        return []
    for pod in state.members:
        if pod.host in draining and pod.uid in movable:
            return [_launch_replacement(launcher, pod, draining[pod.host].because)]
    if zones:
        for pod in pods_in_overfull_zones(state, destination.zone):
            if pod.uid in movable:
                # Only a change to the group's zones or to the hosts can unbalance it.
                cause = max(state.group.applied, *(host.because for host in hosts))
                return [_launch_replacement(launcher, pod, cause)]
    return []


def _launch_replacement(launcher: Launcher, pod: Pod, cause: Cause) -> AnyEvent:
    """A pod that was never ready passes on its failure count, so a move keeps the back-off."""
    failures = 0 if pod.status.was_ready else pod.failures
    return launcher.launch(cause, replaces=pod.ref, failures=failures)
