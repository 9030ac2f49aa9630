"""Recording why an alarm has too little data: once for each reason, and at most once a minute."""

from tidelog.services.alarms.evaluation import next_state
from tidelog.shared.model.alarms.alarm import Alarm, Evaluation
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.alarms import AlarmExplained

_MIN_INTERVAL_SECONDS = 60


def explain(alarm: Alarm, new: Evaluation) -> list[AnyEvent]:
    """For an evaluation that leaves the state as it is."""
    old = alarm.evaluation
    if isinstance(old, Evaluation | None):
        should_record = _reason_changed(old, new, new_spec=alarm.because == alarm.applied)
    else:
        # The state was set manually. Record it once the metric confirms that state.
        should_record = next_state(new) is not None
    explained = AlarmExplained(alarm.state, new, resource=alarm.ref, cause=alarm.applied)
    return [explained] if should_record else []


def _reason_changed(old: Evaluation | None, new: Evaluation, *, new_spec: bool) -> bool:
    if old is None or not (old.datapoints or _reason(old)):
        return bool(_reason(new))
    if _is_unjudged(new) != _is_unjudged(old):
        return True
    if new.too_few_samples and old.datapoints:
        return False  # A lull in traffic. The last evaluation still explains the state.
    if _reason(new) == _reason(old):
        return new_spec and new.near_miss != old.near_miss
    if new_spec:
        return True
    # It is not worth an event that the similar series has stopped reporting too.
    return (
        bool(_reason(new) or new.datapoints) and abs(new.time - old.time) >= _MIN_INTERVAL_SECONDS
    )


def _is_unjudged(evaluation: Evaluation) -> bool:
    return bool(evaluation.lost) and next_state(evaluation) is None


def _reason(evaluation: Evaluation) -> object:
    if evaluation.gap and _is_unjudged(evaluation):
        return evaluation.gap.cause
    return evaluation.near_miss.signature if evaluation.near_miss else evaluation.too_few_samples
