"""What a rollout does when the clock is set back."""

from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.progress import ProgressRewound
from tidelog.shared.rules.rollout_state import Family


def restart_timers(family: Family) -> list[AnyEvent]:
    """If the step began in the future, its elapsed time is unknown, so time it from now."""
    deployment, since = family.deployment, max(family.progress.since, family.progress.started)
    if not is_ahead(since, family.now):
        return []
    number, cause = deployment.revision, family.progress.by
    return [ProgressRewound(since, revision=number, resource=deployment.ref, cause=cause)]
