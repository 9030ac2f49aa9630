"""Scheduled actions. Each compares the clock with its last run, so a late timer loses nothing.

All that are due on one target run as one request, so that catching up after an outage does not
take the target through sizes that are no longer wanted.
"""

from collections.abc import Iterator

from msgspec.structs import astuple

from tidelog.shared.model.base import THIS_COMMIT, EventId, Instant, Resource
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.schedules import (
    Overtaken,
    ScheduleEnded,
    ScheduleRan,
    ScheduleRewound,
    ScheduleSkipped,
)
from tidelog.shared.model.events.sizes import BoundsMoved
from tidelog.shared.model.scaling.autoscaler import Autoscaler
from tidelog.shared.model.scaling.scheduled_action import Schedule
from tidelog.shared.model.scaling.steps_and_reasons import Managed, Suspended
from tidelog.shared.model.workloads.group import Group, Resize, Size, Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import LONGEST_SLEEP, Decision, earliest

LONGEST_WAIT = 86_400
"""If the clock goes back by more than this, the schedule restarts from the new time."""

Due = list[tuple[Instant, Schedule]]


def look(world: World, schedule: Schedule, now: Instant) -> Decision:
    ref, cause, ends = schedule.ref, schedule.applied, schedule.spec.ends
    if schedule.handled_until - now > LONGEST_WAIT:
        return Decision([ScheduleRewound(schedule.handled_until, resource=ref, cause=cause)])
    target = world.find(Resource, schedule.namespace, schedule.spec.target)
    if isinstance(target, Workload | Autoscaler) and schedule.latest_due_run(now) is not None:
        return Decision(list(_run(target, _due(world, target, schedule, now))))
    if ends is not None and ends <= now:
        return Decision([ScheduleEnded(ends, resource=ref, cause=cause)])
    times = (next(schedule.next_runs(now), None), ends, now + LONGEST_SLEEP)
    return Decision(wake_at=earliest(times, now))


def _due(world: World, target: Resource, schedule: Schedule, now: Instant) -> Due:
    """The target's due actions, oldest first. A dry run is separate, so it affects no others."""
    siblings = [each for each in world.referrers(Schedule, target) if not each.dry_run]
    due = [
        (time, each)
        for each in ([schedule] if schedule.dry_run else siblings)
        if (time := each.latest_due_run(now)) is not None
    ]
    return sorted(due, key=lambda run: (run[0], run[1].name))


def _run(target: Workload | Autoscaler, due: Due) -> Iterator[AnyEvent]:
    blocked, (time, latest) = _blocked_by(target), due[-1]
    for missed, each in due if blocked else due[:-1]:
        reason = blocked or Overtaken(latest.ref)
        yield ScheduleSkipped(target.ref, missed, reason, resource=each.ref, cause=each.applied)
    if blocked:
        return
    size = target.requested_size if isinstance(target, Workload) else target.bounds.as_size
    asked, resize = _combine([each.spec.resize for _, each in due], size)
    yield ScheduleRan(
        target.ref, time, asked, resize, latest.dry_run, resource=latest.ref, cause=latest.applied
    )
    # This service owns an autoscaler's bounds, so it changes them directly.
    if isinstance(target, Autoscaler) and not latest.dry_run:
        ran, new = EventId(THIS_COMMIT, len(due) - 1), target.bounds.resized(resize)
        if new != target.bounds:
            yield BoundsMoved(target.bounds, new, resource=target.ref, cause=ran)


def _blocked_by(target: Resource) -> Managed | Suspended | None:
    if target.owner:
        return Managed(target.owner)
    if isinstance(target, Group) and "ScheduledActions" in target.spec.suspended:
        return Suspended("ScheduledActions")
    return None


def _combine(resizes: list[Resize], size: Size) -> tuple[Resize, Resize]:
    """The latest value given for each field, and the result of applying all in order."""
    latest: list[int | None] = [None, None, None]
    for resize in resizes:
        latest = [
            old if new is None else new for old, new in zip(latest, astuple(resize), strict=True)
        ]
        size = _within_other_bound(resize, size).of(size)
    result = (
        None if asked is None else got for asked, got in zip(latest, astuple(size), strict=True)
    )
    return Resize(*latest), Resize(*result)


def _within_other_bound(resize: Resize, size: Size) -> Resize:
    """A new minimum cannot pass the existing maximum, nor a new maximum the minimum."""
    desired, minimum, maximum = astuple(resize)
    if maximum is None and minimum is not None and size.maximum is not None:
        minimum = min(minimum, size.maximum)
    if minimum is None and maximum is not None:
        maximum = max(maximum, size.minimum)
    return Resize(desired, minimum, maximum)
