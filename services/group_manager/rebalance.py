"""Moving a pod, off a draining host or to an emptier zone: launch first, and stop it after."""

from collections import Counter

from tidelog.services.group_manager.group_pods import Roster
from tidelog.services.group_manager.launching import Launcher
from tidelog.services.group_manager.pods import stop
from tidelog.services.group_manager.termination_order import victims
from tidelog.shared.model.base import Cause
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events import AnyEvent


def finish_moves(roster: Roster) -> list[AnyEvent]:
    if not roster.allows("Terminate"):
        return []
    min_ready, now = roster.group.spec.min_ready_seconds, roster.now
    return [
        stop(pod, "Moved", successor.applied)
        for pod, successor in roster.leaving
        # One that serves nobody has no reason to wait, and its successor may never be ready either.
        if not (pod.ready or pod.launching)
        or ((since := successor.available_from(min_ready, now)) is not None and since <= now)
    ]


def start_move(roster: Roster, launcher: Launcher) -> list[AnyEvent]:
    """One pod a decision, so that each choice sees the one before."""
    busy = roster.shortfall or len(roster.leaving) >= roster.batch
    if busy or roster.template is None or not roster.allows("Launch"):
        return []
    hosts = roster.world.all(Host)
    draining = {host.name: host for host in hosts if host.draining}
    zones = roster.group.spec.zones if roster.allows("AZRebalance") else ()
    if not draining and not zones:
        return []
    # A successor that is still awaited must not be moved on in its turn.
    # Nor must one that has ended, whose replacement waits for a back-off.
    settled = {pod.uid for pod in roster.members if pod.host and pod.movable and pod.active}
    settled -= {successor.uid for _, successor in roster.leaving}
    destination = launcher.placer.find(roster.template.spec)
    if destination.host is None:
        return []
    for pod in roster.members:
        if pod.host in draining and pod.uid in settled:
            return [_successor(launcher, pod, draining[pod.host].because)]
    sizes = Counter(pod.zone for pod in roster.members)
    crowded = {
        z for z in sizes if zones and (z not in zones or sizes[z] > sizes[destination.zone] + 1)
    }
    for pod in victims(roster) if crowded else ():
        if pod.zone in crowded and pod.uid in settled:
            # The balance was upset by a change to the group's zones, or to the hosts.
            cause = max(roster.group.applied, *(host.because for host in hosts))
            return [_successor(launcher, pod, cause)]
    return []


def _successor(launcher: Launcher, pod: Pod, cause: Cause) -> AnyEvent:
    """Moving a pod that has yet to come up must not wipe out its predecessors' back-off."""
    failures = 0 if pod.status.was_ready else pod.failures
    return launcher.launch(cause, replaces=pod.ref, failures=failures)
