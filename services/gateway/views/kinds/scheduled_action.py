"""A scheduled action as a status, a row and a page."""

from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

from tidelog.services.gateway.views.kinds.pod import Json, without_blanks
from tidelog.services.gateway.views.page import Page, field, listed, optional
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.common import cron
from tidelog.shared.model.common.formatting import age, timestamp
from tidelog.shared.model.scaling.scheduled_action import Schedule
from tidelog.shared.model.world import World

_RUNS_SHOWN = 5


def status(schedule: Schedule, now: Instant) -> Json:
    last = without_blanks({"lastRun": schedule.last_run and timestamp(schedule.last_run)})
    return {"nextRuns": [timestamp(run) for run in _next_runs(schedule, now)], **last}


def cells(schedule: Schedule, now: Instant) -> tuple[dict[str, object], dict[str, object]]:
    spec, run = schedule.spec, next(schedule.next_runs(now), None)
    return {
        "TARGET": spec.target,
        "SCHEDULE": spec.recurrence or "once",
        "SETS": spec.resize,
        "NEXT-RUN": run and timestamp(run),
    }, {
        "TIME-ZONE": spec.time_zone,
        "LAST-RUN": schedule.last_run and timestamp(schedule.last_run),
    }


def page(schedule: Schedule, now: Instant) -> Page:
    spec, zone = schedule.spec, ZoneInfo(schedule.spec.time_zone)
    runs = (
        f"{datetime.fromtimestamp(run, zone):%a %Y-%m-%d %H:%M:%S %Z} (in {age(run - now)})"
        for run in _next_runs(schedule, now)
    )
    recurrence = spec.recurrence and f"{spec.recurrence} ({cron.explain(spec.recurrence)})"
    return [
        field("Target", spec.target),
        field("Sets", spec.resize),
        *optional("Recurrence", recurrence),
        *optional("Time Zone", recurrence and spec.time_zone),
        *optional("Start Time", spec.start_time),
        *optional("End Time", spec.end_time),
        field("Last Run", schedule.last_run and timestamp(schedule.last_run)),
        *listed("Next Runs", runs),
    ]


def on(world: World, target: Resource, now: Instant) -> Page:
    """For the page of what they scale."""
    lines = [
        f"{each.name} ({each.spec.resize} at {timestamp(run)})"
        for each in world.users(Schedule, target)
        if (run := next(each.next_runs(now), None))
    ]
    return listed("Scheduled Actions", lines) if lines else []


def _next_runs(schedule: Schedule, now: Instant) -> list[Instant]:
    return list(islice(schedule.next_runs(now), _RUNS_SHOWN))
