"""What a rollout does when the clock is set back."""

from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.progress import ProgressRewound
from tidelog.shared.rules.rollout_state import RolloutState


def restart_timers(rollout: RolloutState) -> list[AnyEvent]:
    """If the step began in the future, its elapsed time is unknown, so time it from now."""
    deployment, since = rollout.deployment, max(rollout.progress.since, rollout.progress.started)
    if not is_ahead(since, rollout.now):
        return []
    number, cause = deployment.revision, rollout.progress.by
    return [ProgressRewound(since, revision=number, resource=deployment.ref, cause=cause)]
