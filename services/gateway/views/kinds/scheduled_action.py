"""ScheduledAction."""

from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

from tidelog.services.gateway.views.page import RUNS_SHOWN, Page, field, listed, optional
from tidelog.services.gateway.views.view import Cells, Json, View, without_blanks
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.common import cron
from tidelog.shared.model.common.formatting import age, timestamp
from tidelog.shared.model.scaling.scheduled_action import Schedule
from tidelog.shared.model.world import World


class ScheduledActionView(View[Schedule]):
    def status(self) -> Json:
        schedule, now = self.resource, self.now
        last = without_blanks({"lastRun": schedule.last_run and timestamp(schedule.last_run)})
        return {"nextRuns": [timestamp(run) for run in _next_runs(schedule, now)], **last}

    def row(self) -> tuple[Cells, Cells]:
        schedule, now = self.resource, self.now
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

    def page(self) -> Page:
        schedule, now = self.resource, self.now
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


def upcoming_lines(world: World, target: Resource, now: Instant) -> Page:
    """The next run of each scheduled action, for the page of their target."""
    lines = [
        f"{each.name} ({each.spec.resize} at {timestamp(run)})"
        for each in world.referrers(Schedule, target)
        if (run := next(each.next_runs(now), None))
    ]
    return listed("Scheduled Actions", lines) if lines else []


def _next_runs(schedule: Schedule, now: Instant) -> list[Instant]:
    return list(islice(schedule.next_runs(now), RUNS_SHOWN))
