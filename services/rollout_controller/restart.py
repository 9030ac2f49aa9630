"""A Rollout's restartAt: its pods are replaced without a new revision."""

from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.groups import PodStopRequested
from tidelog.shared.rules.rollout_state import Family

_MAX_RESTARTS_PER_COMMIT = 500


def restart_pods(family: Family) -> list[AnyEvent]:
    """Stop unready pods first, then up to maxUnavailable at a time, but at least one."""
    due = family.due_for_restart
    unavailable = sum(version.size - version.available for version in family.versions)
    budget = max(0, max(family.limits.unavailable, 1) - unavailable)
    chosen = [pod for pod in due if not pod.ready] or due[:budget]
    return [
        PodStopRequested(
            "Restarted",
            pod.template.spec.termination_grace_period_seconds,
            resource=pod.ref,
            owner=pod.owner,
            cause=family.deployment.applied,
        )
        for pod in chosen[:_MAX_RESTARTS_PER_COMMIT]
    ]
