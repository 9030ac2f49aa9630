"""When a release lets a rollout skip its steps."""

from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.progress import Shortcut, StepsSkipped
from tidelog.shared.rules.releases.history import releases_with
from tidelog.shared.rules.rollout_state import RolloutState


def skip_steps(rollout: RolloutState) -> list[AnyEvent]:
    deployment, progress = rollout.deployment, rollout.progress
    is_due = rollout.under_way and rollout.candidate and rollout.strategy.has_checks
    if not is_due or progress.skip_steps:
        return []
    reason: Shortcut
    releases = releases_with(rollout.world, deployment)
    if any(deployment.applied.position in each.went_back_in for each in releases):
        reason = "GoingBack"
    elif rollout.waits_for_traffic and rollout.proven and rollout.is_being_released:
        # Left for later, the canary would keep the old version beside the rest of the release.
        reason = "NoTraffic"
    else:
        return []
    number = deployment.revision
    return [StepsSkipped(reason, revision=number, resource=deployment.ref, cause=progress.by)]
