"""An AutoScalingGroup's health check. A pod that fails it is stopped and replaced."""

from typing import NamedTuple

from tidelog.services.group_manager.group_state import GroupState
from tidelog.services.group_manager.launching import Launcher
from tidelog.services.group_manager.pod_lifecycle import MAX_PODS_PER_COMMIT, stop
from tidelog.shared.model.base import Cause, Instant
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.workloads.group import HealthCheck

EARLY_EXIT_SECONDS = 10
"""A pod that exits sooner than this counts as a failed launch, and increases the back-off."""
MAX_BACK_OFF_SECONDS = 300


class Unhealthy(NamedTuple):
    pod: Pod
    reason: str
    cause: Cause
    due: Instant
    """When to replace it."""
    failures: int = 0
    """How many launches in a row have failed, including this one."""
    urgent: bool = True
    """If not, it waits for a place in a batch."""


def unhealthy_pods(state: GroupState) -> list[Unhealthy]:
    check = state.group.spec.health_check
    if check is None or not state.allows("ReplaceUnhealthy", "Terminate"):
        return []
    found = []
    for pod in state.members:
        if pod.unhealthy:
            found.append(Unhealthy(pod, "marked so by hand", pod.because, due=0))
        elif state.allows("HealthCheck") and (failure := _check_pod(pod, check, state.now)):
            found.append(failure)
    return found


def _check_pod(pod: Pod, check: HealthCheck, now: Instant) -> Unhealthy | None:
    status, started = pod.status, pod.started or pod.created
    cause = status.because or pod.because
    if pod.finished:
        exits = [c.last_exit for c in status.containers.values() if c.last_exit]
        last = max(exits, key=lambda exit_: exit_.time, default=None)
        ended = last.time if last else started
        failures = pod.failures + 1 if ended - started < EARLY_EXIT_SECONDS else 0
        reason = f"it {last}" if last else "it has ended"
        due = pod.wait_ends(ended, _back_off(failures), now)
        return Unhealthy(pod, reason, cause, due, failures)
    if check.readiness and status.unready and not pod.ready:
        failures = 0 if status.was_ready else pod.failures + 1
        due = pod.wait_ends(started, check.grace + _back_off(failures), now)
        # A replacement that was never ready is urgent, or it would block its batch for ever.
        return Unhealthy(
            pod, status.unready, cause, due, failures, urgent=_is_pending_replacement(pod)
        )
    return None


def _back_off(failures: int) -> float:
    """No delay after the first failure, then 1, 2, 4... seconds. The failed pod stays visible."""
    if failures < 2:
        return 0
    return min(2.0 ** min(failures - 2, 16), MAX_BACK_OFF_SECONDS)


def _is_pending_replacement(pod: Pod) -> bool:
    return pod.replaces is not None and not pod.status.was_ready


def replace_unhealthy(state: GroupState, launcher: Launcher) -> list[AnyEvent]:
    """Replace exited pods at once, and unready ones in batches.

    If all pods are unready because a dependency is down, replacing them all would not help.
    """
    due = [each for each in unhealthy_pods(state) if each.due <= state.now]
    free_slots = max(0, state.batch_size - sum(map(_is_pending_replacement, state.members)))
    urgent = [each for each in due if each.urgent]
    batch = [each for each in due if not each.urgent][:free_slots]
    chosen = (urgent + batch)[: MAX_PODS_PER_COMMIT // 2]  # Each takes a stop and a launch.
    predecessors = {replacement.uid: pod.ref for pod, replacement in state.being_replaced}
    events: list[AnyEvent] = []
    for stopped, each in enumerate(chosen, start=1):
        pod = each.pod
        events.append(stop(pod, "Unhealthy", each.cause, each.reason))
        launcher.placer.exclude(pod)
        if state.shortfall + stopped > 0 and state.template and state.allows("Launch"):
            pinned_host = pod.host if state.template.spec.writes_to_host else None
            replaced = predecessors.get(pod.uid, pod.ref)
            events.append(launcher.launch(each.cause, pinned_host, replaced, each.failures))
    return events
