"""progressDeadlineSeconds, and the automatic rollback when it is exceeded."""

from tidelog.services.rollout_controller.steps import abort_events
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.progress import DeadlineExceeded, Progressed
from tidelog.shared.model.workloads.deployment import AUTO_ROLLBACK
from tidelog.shared.rules.rollout_state import RolloutState


def expires_at(rollout: RolloutState) -> Instant | None:
    """None while the rollout is deliberately waiting: for a pause, an analysis or traffic, say."""
    if not rollout.under_way or rollout.spec.paused or rollout.inconclusive:
        return None
    step, new = rollout.step, rollout.latest
    is_waiting = (
        rollout.progress.idle
        or (step and (step.pause or step.analysis))
        or (rollout.pending_analysis and new and new.available)
    )
    if is_waiting and not rollout.needs_trial:
        return None
    return rollout.progress.last_progress + rollout.spec.progress_deadline_seconds


def check(rollout: RolloutState) -> list[AnyEvent]:
    deployment, progress, new = rollout.deployment, rollout.progress, rollout.latest
    deadline = expires_at(rollout)
    if new is None or deadline is None or rollout.now < deadline:
        return []
    ref, number, length = (
        deployment.ref,
        deployment.revision,
        rollout.spec.progress_deadline_seconds,
    )
    # Only a new maximum of ready pods is progress, so flapping pods cannot extend the deadline.
    ready, latest = len(new.available_times), max(new.available_times, default=0)
    if ready > progress.most_ready and latest > progress.last_progress:
        return [Progressed(ready, latest, revision=number, resource=ref, cause=progress.by)]
    if not progress.stalled:
        return [
            DeadlineExceeded(
                length, new.available, new.size, revision=number, resource=ref, cause=progress.by
            )
        ]
    if rollout.spec.progress_deadline_abort or deployment.annotations.get(AUTO_ROLLBACK) == "true":
        return abort_events(rollout, f"it made no progress for {duration(length)}", progress.by)
    return []
