"""An AutoScalingGroup's instance refresh, as `rollout status` and `describe` show it."""

from collections.abc import Sequence

from tidelog.services.gateway.views.kinds.pod import is_ready, pod_summaries
from tidelog.services.gateway.views.pod_template import images_or_commands
from tidelog.services.gateway.views.rollout_progress import RolloutPhase
from tidelog.services.gateway.views.view import Json
from tidelog.services.group_manager.group_state import GroupState
from tidelog.services.group_manager.refresh import is_due
from tidelog.services.group_manager.refresh_state import RefreshState, matches
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.workloads.refresh import Refresh, RefreshStatus

_STATUS_WORDS: dict[RefreshStatus, str] = {
    "InProgress": "is in progress",
    "Baking": "is baking",
    "Successful": "succeeded",
    "Failed": "failed",
    "Cancelled": "was cancelled",
    "RollbackInProgress": "is being rolled back",
    "RollbackSuccessful": "was rolled back",
    "RollbackFailed": "failed to roll back",
}


def status_reason(state: GroupState, refresh: Refresh) -> str:
    """Why it ended, or what it is waiting for."""
    return refresh.reason or RefreshState(state, refresh).waiting_for


def describe_refresh(state: GroupState, refresh: Refresh) -> str:
    done = (
        f", {refresh.progress.percentage}% done" if refresh.progress and not refresh.ended else ""
    )
    words = f"refresh {refresh.number} {_STATUS_WORDS[refresh.status]}{done}"
    if refresh.rollback:
        words += f", as {refresh.rollback.reason}"
    if refresh.status == "RollbackSuccessful":
        return words
    return f"{words}: {status_reason(state, refresh)}"


def _last_outcome(state: GroupState) -> Refresh | None:
    """The latest refresh, if it has ended and what the group launches has not changed since."""
    last = state.group.refreshes[-1] if state.group.refreshes else None
    return last if last and last.is_outcome_of(state.template_changed_by) else None


def phase(state: GroupState) -> RolloutPhase:
    group = state.group
    if refresh := group.refresh:
        paused = refresh.progress and refresh.progress.paused
        return RolloutPhase("Paused" if paused else "Progressing", describe_refresh(state, refresh))
    if is_due(state):
        return RolloutPhase("Progressing", "its update policy is about to start a refresh")
    last = _last_outcome(state)
    if last and last.failure:
        return RolloutPhase("Degraded", describe_refresh(state, last))
    desired = group.requested_size.desired
    ready = sum(pod.active and is_ready(state.world, pod) for pod in state.members)
    if ready < desired:
        message = group.blocked or f"{ready} of {count(desired, 'pod')} ready"
        return RolloutPhase("Progressing", message)
    if old := sum(not matches(state, pod) for pod in state.members):
        message = f"it keeps {count(old, 'outdated pod')}, which `rollout restart` would replace"
        return RolloutPhase("Healthy", message)
    return RolloutPhase("Healthy", f"it has {count(ready, 'pod')} up to date and ready")


def refresh_progress(state: GroupState) -> Json:
    """In the same shape as a Deployment's. The first revision is 1, and each refresh adds one."""
    group, (name, message) = state.group, phase(state)
    run = RefreshState(state, group.refresh) if group.refresh else None
    old = [p for p in state.pods if (run.is_outdated(p) if run else not matches(state, p))]
    new = [pod for pod in state.pods if pod not in old]
    # Outdated pods are a revision before this one, even if no refresh has been started yet.
    number = 1 + (group.refreshes[-1].number if group.refreshes else bool(old))
    revisions = [_revision(state, number, "new" if run or old else "stable", new)]
    last = _last_outcome(state)
    return {
        "kind": group.kind,
        "namespace": group.namespace,
        "name": group.name,
        "phase": name,
        "message": message,
        "revision": number,
        "strategy": "InstanceRefresh",
        "cancelled": bool(last and last.status != "Successful" and not last.failure),
        "setWeight": 100,
        "actualWeight": 100 * len(new) / max(1, len(state.pods)),
        "steps": [],
        "analysisRuns": [],
        "revisions": [*revisions, _revision(state, number - 1, "old", old)] if old else revisions,
    }


def _revision(state: GroupState, number: int, role: str, pods: Sequence[Pod]) -> Json:
    world = state.world
    templates = [pod.template for pod in pods] if pods else (state.template,)
    return {
        "revision": number,
        "replicaSet": state.group.name,
        "role": role,
        "runs": list(dict.fromkeys(run for each in templates for run in images_or_commands(each))),
        "replicas": len(pods),
        "availableReplicas": sum(pod.active and is_ready(world, pod) for pod in pods),
        "pods": pod_summaries(world, pods),
    }
