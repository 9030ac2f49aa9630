"""ScheduledAction, in AWS's field names."""

from datetime import UTC, datetime
from difflib import get_close_matches

from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.kinds.auto_scaling_group import NAMED_BY_METADATA
from tidelog.shared.manifests.metadata import SpecBody, tidelog_name
from tidelog.shared.manifests.struct_reader import dropped, ignored, read_struct, refused, rules
from tidelog.shared.manifests.values import choice, text
from tidelog.shared.model.base import Target, Value
from tidelog.shared.model.common import cron
from tidelog.shared.model.scaling.scheduled_action import ScheduleSpec
from tidelog.shared.model.workloads.group import Resize, Size

_GROUP, _HPA = "AutoScalingGroup", "HorizontalPodAutoscaler"
_MAX_RECURRENCE_LENGTH = 255


class ScheduledAction(SpecBody):
    spec: ScheduleSpec


class _Target(Value):
    kind: str
    name: str


def _target(at: Place) -> Target:
    target = read_struct(_Target, at)
    return Target(target.kind, target.name)


def _time(at: Place) -> str:
    word = text(at)
    try:
        time = datetime.fromisoformat(word.upper())
    except ValueError:
        raise ValueError(f"{quote(word)} is not a time. Write it as 2030-05-12T08:00:00Z") from None
    if time.tzinfo is None:
        raise ValueError(f"{quote(word)} has no offset. Add Z for UTC, or one such as +02:00")
    if not 1970 < time.year < 9000:
        raise ValueError(f"{quote(word)} is out of range. Check its year")
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _recurrence(at: Place) -> str:
    return checked_cron(" ".join(text(at).split()), at)


def checked_cron(expression: str, at: Place) -> str:
    if len(expression) > _MAX_RECURRENCE_LENGTH:
        raise ValueError(f"is over {_MAX_RECURRENCE_LENGTH} characters. Use ranges, or split it")
    try:
        cron.check(expression)
    except ValueError as error:
        raise ValueError(f"{quote(expression)} {error}") from None
    if cron.has_both_days(expression):
        _, _, day, _, weekday = expression.split()
        at.warn(
            f"both day fields are set, so it runs on day {day} of the month and also on every "
            f"weekday {weekday}, not only when they agree. Write * for one if that is not meant"
        )
    return expression


def time_zone(at: Place) -> str:
    name = text(at)
    if name != "UTC" and name not in cron.zone_names():
        near = get_close_matches(name[:80], cron.zone_names(), n=1)
        hint = f"Did you mean {near[0]}?" if near else "Write an IANA name, such as Europe/Paris"
        raise ValueError(f"{quote(name)} is not a time zone. {hint}")
    return name


def _check_schedule(spec: ScheduleSpec, at: Place) -> None:
    _check_timing(spec, at)
    _check_sizes(spec, at)


def _check_timing(spec: ScheduleSpec, at: Place) -> None:
    if spec.recurrence:
        if spec.starts and spec.ends and spec.ends <= spec.starts:
            at["endTime"].error(f"is not after startTime ({spec.start_time}). Move it later")
    elif not spec.start_time:
        at.error("never runs. Give it startTime, recurrence or both")
    elif spec.end_time:
        at["endTime"].error("goes only with a recurrence. To undo a change, add a second action")
    elif spec.time_zone != "UTC":
        at["timeZone"].warn("is ignored: it is for a recurrence. Give startTime an offset instead")


def _check_sizes(spec: ScheduleSpec, at: Place) -> None:
    kind, minimum, maximum = spec.target.kind, spec.min_size, spec.max_size
    if spec.resize == Resize():
        at.error("sets nothing. Give it desiredCapacity, minSize or maxSize")
    elif kind == _HPA and spec.desired_capacity is not None:
        at["desiredCapacity"].error(f"is for the {_HPA} to choose. Give minSize or maxSize")
    elif kind == _HPA and maximum == 0:
        at["maxSize"].error(f"cannot be 0 for a {_HPA}. Write 1 or more")
    elif kind not in {_GROUP, _HPA} and (minimum, maximum) != (None, None):
        at["maxSize" if minimum is None else "minSize"].error(
            f"a {kind} has no bounds. Give desiredCapacity, or target its {_HPA}"
        )
    elif minimum is not None and maximum is not None and minimum > maximum:
        at["minSize"].error(f"{minimum} is above maxSize ({maximum}). Lower it")
    elif spec.desired_capacity not in {None, spec.resize.of(Size(0)).desired}:
        at["desiredCapacity"].error("is outside minSize to maxSize. Move it between them")


rules(
    _Target,
    {
        "kind": choice(_GROUP, "ReplicaSet", "Deployment", "Rollout", "StatefulSet", _HPA),
        "name": tidelog_name,
    },
    others=dropped("apiVersion"),
)
rules(
    ScheduleSpec,
    {
        "target": _target,
        "startTime": _time,
        "endTime": _time,
        "recurrence": _recurrence,
        "timeZone": time_zone,
    },
    others=refused("autoScalingGroupName", "Write target: {kind: AutoScalingGroup, name: NAME}")
    | refused("time", "It is now called startTime")
    | ignored("scheduledActionName", NAMED_BY_METADATA)
    | dropped("scheduledActionARN"),
    finish=_check_schedule,
)
