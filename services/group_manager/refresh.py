"""The steps of an instance refresh.

A pod that may go without breaking the minimum is just stopped, and the group then launches what it
lacks. Any other gets its replacement first, as in pod_moves.py.
"""

from collections.abc import Iterator
from itertools import islice

from tidelog.services.group_manager.group_state import GroupState
from tidelog.services.group_manager.health_checks import unhealthy_pods
from tidelog.services.group_manager.launching import Launcher
from tidelog.services.group_manager.pod_lifecycle import MAX_PODS_PER_COMMIT, stop
from tidelog.services.group_manager.refresh_state import STUCK_SECONDS, RefreshState, matches
from tidelog.services.group_manager.termination_order import termination_order
from tidelog.shared.model.base import Cause, Instant
from tidelog.shared.model.common.arns import uuid_of
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.common.formatting import count, duration
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.refreshes import (
    RefreshEnded,
    RefreshProgressed,
    RefreshRollbackStarted,
    RefreshStarted,
)
from tidelog.shared.model.workloads.refresh import EndStatus
from tidelog.shared.rules.one_writer import is_lone_writer

MAX_FAILED_LAUNCHES = 3


def step(state: GroupState, launcher: Launcher) -> list[AnyEvent]:
    if state.group.refresh is None:
        return _start_by_update_policy(state)
    run = RefreshState(state, state.group.refresh)
    if run.progress.paused:
        return _record_progress(run)
    return (
        _fail_on_evidence(run)
        or _settle_pairs(run)
        or _replace(run, launcher)
        or _record_progress(run)
        or _finish(run)
    )


def wake_times(state: GroupState) -> Iterator[Instant | None]:
    if refresh := state.group.refresh:
        run = RefreshState(state, refresh)
        yield from (run.bake_ends, run.deadline)
        yield from map(run.proven_at, run.unproven)


def is_due(state: GroupState) -> bool:
    """Whether the update policy asks for a refresh. A change gets one attempt."""
    group = state.group
    if group.spec.update_policy is None or state.template is None or group.refresh:
        return False
    tried = group.refreshes and group.refreshes[-1].is_outcome_of(state.template_changed_by)
    return not tried and not all(matches(state, pod) for pod in state.members)


def _start_by_update_policy(state: GroupState) -> list[AnyEvent]:
    group, policy = state.group, state.group.spec.update_policy
    if policy is None or not is_due(state):
        return []
    cause = state.template_changed_by
    name = uuid_of(group.uid, str(cause.position), str(cause.index))
    return [
        RefreshStarted(
            name, policy.preferences, by_update_policy=True, resource=group.ref, cause=cause
        )
    ]


def _fail_on_evidence(run: RefreshState) -> list[AnyEvent]:
    state = run.state
    for name in () if run.refresh.rollback else run.preferences.alarms:
        alarm = state.world.alarm(state.group.namespace, name)
        if alarm is None:
            return _fail(run, f"the alarm {name} was deleted", run.refresh.because)
        if alarm.state == "ALARM":
            return _fail(run, f"{alarm.ref} is in ALARM", alarm.because)
    for each in unhealthy_pods(state):
        failed = each.pod.finished or each.due <= state.now
        if failed and each.failures >= MAX_FAILED_LAUNCHES and not run.is_outdated(each.pod):
            reason = f"{each.failures} launches in a row failed. The last was {each.pod.ref}"
            return _fail(run, f"{reason} ({each.reason})", each.cause)
    return []


def _fail(run: RefreshState, reason: str, cause: Cause) -> list[AnyEvent]:
    if run.refresh.rollback:
        return end(run, "RollbackFailed", reason, cause)
    if run.preferences.auto_rollback:
        return [RefreshRollbackStarted(reason, resource=run.state.group.ref, cause=cause)]
    return end(run, "Failed", reason, cause)


def end(run: RefreshState, status: EndStatus, reason: str, cause: Cause) -> list[AnyEvent]:
    """Replacements that are under way are given up, where the old pod can stay."""
    state = run.state
    ended = RefreshEnded(
        status, reason, state.template_changed_by, resource=state.group.ref, cause=cause
    )
    spare = (new for old, new in state.being_replaced if _can_stay(run, old, new))
    return [ended, *(stop(pod, "Abandoned", cause) for pod in islice(spare, MAX_PODS_PER_COMMIT))]


def _can_stay(run: RefreshState, old: Pod, new: Pod) -> bool:
    return run.is_serving(old) or not run.is_serving(new)


def _settle_pairs(run: RefreshState) -> list[AnyEvent]:
    """Of a pod and its replacement, stop the one that is no longer needed."""
    state, cause = run.state, run.refresh.because
    events: list[AnyEvent] = []
    for old, new in state.being_replaced:
        # A lone writer's replacement would wait for it for ever.
        unwanted = run.is_outdated(new) or is_lone_writer(state.world, old)
        if unwanted and _can_stay(run, old, new):
            events.append(stop(new, "Abandoned", cause))
        elif unwanted or run.is_proven(new) or old.finished:
            events.append(stop(old, "Refreshed", cause, f"{new.ref} takes its place"))
    return events[:MAX_PODS_PER_COMMIT]


def _replace(run: RefreshState, launcher: Launcher) -> list[AnyEvent]:
    state, cause = run.state, run.refresh.because
    if state.template is None or not (run.free_slots and run.outdated):
        return []
    healthy, surge = run.healthy, run.max_surge - len(state.being_replaced)
    batch = min(run.free_slots, launcher.slow_start.allowance, MAX_PODS_PER_COMMIT)
    events: list[AnyEvent] = []
    for pod in _in_order(run)[: max(0, batch)]:
        if not run.is_serving(pod):
            events.append(stop(pod, "Refreshed", cause, "it is not in service"))
        elif is_lone_writer(state.world, pod):
            events.append(stop(pod, "Refreshed", cause, "its data can have only one writer"))
        elif surge > 0:
            surge -= 1
            pinned_host = pod.host if state.template.spec.writes_to_host else None
            events.append(launcher.launch(cause, pinned_host, replaces=pod.ref))
        elif healthy > run.min_healthy:
            healthy -= 1
            detail = f"that leaves {healthy} healthy, and the minimum is {run.min_healthy}"
            events.append(stop(pod, "Refreshed", cause, detail))
    return events


def _in_order(run: RefreshState) -> list[Pod]:
    """Those out of service first, and then by the termination policies."""
    outdated = {pod.uid for pod in run.outdated}
    pods = [pod for pod in termination_order(run.state) if pod.uid in outdated]
    if run.preferences.scale_in_protected_instances == "Refresh":
        pods += [pod for pod in run.outdated if pod.protected]
    return sorted(pods, key=run.is_serving)


def _record_progress(run: RefreshState) -> list[AnyEvent]:
    refresh, progress = run.refresh, run.progress
    if progress == refresh.progress and not is_ahead(refresh.progressed, run.state.now):
        return []
    bakes = not (progress.remaining or progress.paused or refresh.rollback)
    baking = run.preferences.bake_time if bakes else 0
    return [
        RefreshProgressed(progress, baking, resource=run.state.group.ref, cause=refresh.because)
    ]


def _finish(run: RefreshState) -> list[AnyEvent]:
    state, refresh = run.state, run.refresh
    if state.template and not (run.progress.remaining or run.leaving):
        if refresh.status == "Baking" and state.now < run.bake_ends:
            return []
        status: EndStatus = "RollbackSuccessful" if refresh.rollback else "Successful"
        reason = f"it has {count(len(run.current), 'pod')} up to date and ready"
        if ignored := len(state.members) - len(run.current):
            reason += f", and left {ignored} protected from scale-in"
        return end(run, status, reason, refresh.because)
    if state.now >= run.deadline:
        reason = f"it made no progress for {duration(STUCK_SECONDS)}, and {run.waiting_for}"
        return _fail(run, reason, refresh.because)
    return []
