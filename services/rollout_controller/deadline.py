"""The progress deadline, and going back to the stable version when it is missed."""

from tidelog.services.rollout_controller.steps import aborting
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.progress import DeadlineExceeded, Progressed, ProgressRewound
from tidelog.shared.model.workloads.deployment import AUTO_ROLLBACK
from tidelog.shared.rules.rollout_state import Family


def due(family: Family) -> Instant | None:
    """The clock does not run while a rollout waits on purpose."""
    step = family.step
    waits = family.spec.paused or family.inconclusive or (step and (step.pause or step.analysis))
    on_trial = family.unproven and family.latest and family.latest.available
    if waits or on_trial or not family.under_way:
        return None
    return family.progress.moved + family.spec.progress_deadline_seconds


def rewind(family: Family) -> list[AnyEvent]:
    """Nobody knows how much of a pause had passed, so it is neither cut short nor waited out."""
    deployment, since = family.deployment, max(family.progress.since, family.progress.started)
    if not is_ahead(since, family.now):
        return []
    number, cause = deployment.revision, family.progress.by
    return [ProgressRewound(since, revision=number, resource=deployment.ref, cause=cause)]


def watch(family: Family) -> list[AnyEvent]:
    deployment, progress, new, time = family.deployment, family.progress, family.latest, due(family)
    if new is None or time is None or family.now < time:
        return []
    ref, number, length = deployment.ref, deployment.revision, family.spec.progress_deadline_seconds
    # Only a new best counts, so that pods which come and go cannot put the deadline off for ever.
    ready, moved = len(new.available_times), max(new.available_times, default=0)
    if ready > progress.most_ready and moved > progress.moved:
        return [Progressed(ready, moved, revision=number, resource=ref, cause=progress.by)]
    if not progress.stalled:
        return [
            DeadlineExceeded(
                length, new.available, new.size, revision=number, resource=ref, cause=progress.by
            )
        ]
    if family.spec.progress_deadline_abort or deployment.annotations.get(AUTO_ROLLBACK) == "true":
        return aborting(family, f"it made no progress for {duration(length)}", progress.by)
    return []
