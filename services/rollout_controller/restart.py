"""A Rollout's restartAt: its pods are replaced without a new revision."""

from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.groups import PodStopRequested
from tidelog.shared.rules.rollout_state import RolloutState

_MAX_RESTARTS_PER_COMMIT = 500


def restart_pods(rollout: RolloutState) -> list[AnyEvent]:
    """Stop unready pods first, then up to maxUnavailable at a time, but at least one."""
    due = rollout.due_for_restart
    unavailable = sum(version.size - version.available for version in rollout.versions)
    budget = max(0, max(rollout.limits.unavailable, 1) - unavailable)
    chosen = [pod for pod in due if not pod.ready] or due[:budget]
    return [
        PodStopRequested(
            "Restarted",
            pod.template.spec.termination_grace_period_seconds,
            resource=pod.ref,
            owner=pod.owner,
            cause=rollout.deployment.applied,
        )
        for pod in chosen[:_MAX_RESTARTS_PER_COMMIT]
    ]
