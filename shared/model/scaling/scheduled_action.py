"""A scheduled action sets a size or its bounds, once or by cron."""

from collections import deque
from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile
from typing import Any, Self

from msgspec import field
from msgspec.structs import replace

from tidelog.shared.model.base import Instant, Lookup, Resource, Spec, Stamp, Target
from tidelog.shared.model.common import cron
from tidelog.shared.model.scaling.autoscaler import is_dry_run
from tidelog.shared.model.workloads.group import Resize


class ScheduleSpec(Spec):
    target: Target
    start_time: str | None = None
    end_time: str | None = None
    """Both are RFC 3339."""
    recurrence: str | None = None
    time_zone: str = "UTC"
    """It applies only to the recurrence."""
    desired_capacity: int | None = None
    min_size: int | None = None
    max_size: int | None = None

    @property
    def name_scope(self) -> Target:
        return self.target

    @property
    def resize(self) -> Resize:
        return Resize(self.desired_capacity, self.min_size, self.max_size)

    @property
    def timing(self) -> tuple[str | None, ...]:
        return (self.start_time, self.end_time, self.recurrence, self.time_zone)

    @property
    def starts(self) -> Instant | None:
        return datetime.fromisoformat(self.start_time).timestamp() if self.start_time else None

    @property
    def ends(self) -> Instant | None:
        return datetime.fromisoformat(self.end_time).timestamp() if self.end_time else None

    def runs_after(self, time: Instant) -> Iterator[Instant]:
        """As in AWS, it runs at its start time whether or not the recurrence names that."""
        starts, ends = self.starts, self.ends
        if starts is not None and starts > time:
            yield starts
            time = starts
        if self.recurrence:
            times = cron.times_after(self.recurrence, self.time_zone, time)
            yield from takewhile(lambda run: ends is None or run <= ends, times)


class Schedule(Resource, kw_only=True):
    spec: ScheduleSpec
    handled_until: Instant = field(name="settled")
    """Every run up to this time has been handled."""
    last_run: Instant | None = None
    """When its latest run was due."""

    @classmethod
    def initial_status(cls, _: ScheduleSpec, at: Stamp) -> dict[str, Any]:
        return {"handled_until": at.time}

    def update(
        self, spec: ScheduleSpec, changed: tuple[str, ...], at: Stamp, world: Lookup
    ) -> Self:
        """New timing counts from now, so that its earlier occurrences are not run as missed."""
        updated = super().update(spec, changed, at, world)
        if spec.timing == self.spec.timing:
            return updated
        return replace(updated, handled_until=at.time)

    @property
    def dry_run(self) -> bool:
        return is_dry_run(self.annotations)

    def uses(self) -> tuple[Target, ...]:
        return (self.spec.target,)

    def next_runs(self, now: Instant) -> Iterator[Instant]:
        return (
            run
            for run in self.spec.runs_after(max(self.handled_until, now))
            if run != self.last_run
        )

    def latest_due_run(self, now: Instant) -> Instant | None:
        """The latest run that is due and has not been handled."""
        # Search backwards in growing spans, so that a long outage costs no more than a short one.
        end, span = min(now, self.spec.ends or now), 60
        while True:
            start = max(self.handled_until, end - span)
            due = deque(takewhile(lambda run: run <= end, self.next_runs(start)), maxlen=1)
            if due or start == self.handled_until:
                return due[0] if due else None
            span *= 4
