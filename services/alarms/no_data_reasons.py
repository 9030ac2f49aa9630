"""An alarm that cannot be judged says why: once for each reason, and at most once a minute."""

from tidelog.services.alarms.evaluation import judge
from tidelog.shared.model.alarms.alarm import Alarm, Evaluation
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.alarms import AlarmExplained

_QUIET_SECONDS = 60


def explain(alarm: Alarm, new: Evaluation) -> list[AnyEvent]:
    """For an evaluation that leaves the state as it is."""
    old = alarm.evaluation
    if isinstance(old, Evaluation | None):
        news = _is_news(old, new, new_spec=alarm.because == alarm.applied)
    else:
        news = judge(new) is not None  # It was set by hand, and now the metric bears it out.
    explained = AlarmExplained(alarm.state, new, resource=alarm.ref, cause=alarm.applied)
    return [explained] if news else []


def _is_news(old: Evaluation | None, new: Evaluation, *, new_spec: bool) -> bool:
    if old is None or not (old.datapoints or _reason(old)):
        return bool(_reason(new))
    if new.too_few_samples and old.datapoints:
        return False  # Traffic comes and goes, and the state still rests on what was last judged.
    if _reason(new) == _reason(old):
        return new_spec and new.near_miss != old.near_miss
    if new_spec:
        return True
    # That the nearest series has fallen silent too is no news.
    return bool(_reason(new) or new.datapoints) and abs(new.time - old.time) >= _QUIET_SECONDS


def _reason(evaluation: Evaluation) -> object:
    return evaluation.near_miss.gist if evaluation.near_miss else evaluation.too_few_samples
