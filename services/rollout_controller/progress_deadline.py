"""progressDeadlineSeconds, and the automatic rollback when it is exceeded."""

from tidelog.services.rollout_controller.steps import abort_events
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.progress import DeadlineExceeded, Progressed
from tidelog.shared.model.workloads.deployment import AUTO_ROLLBACK
from tidelog.shared.rules.rollout_state import Family


def expires_at(family: Family) -> Instant | None:
    """None while the rollout is deliberately waiting: for a pause, an analysis or a promotion."""
    if not family.under_way or family.spec.paused or family.inconclusive:
        return None
    if family.step and (family.step.pause or family.step.analysis):
        return None
    if family.unproven and family.latest and family.latest.available:
        return None
    return family.progress.moved + family.spec.progress_deadline_seconds


def check(family: Family) -> list[AnyEvent]:
    deployment, progress, new = family.deployment, family.progress, family.latest
    deadline = expires_at(family)
    if new is None or deadline is None or family.now < deadline:
        return []
    ref, number, length = deployment.ref, deployment.revision, family.spec.progress_deadline_seconds
    # Only a new maximum of ready pods is progress, so flapping pods cannot extend the deadline.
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
        return abort_events(family, f"it made no progress for {duration(length)}", progress.by)
    return []
