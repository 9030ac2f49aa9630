"""A scheduled action sets a size or its bounds, once or by cron."""

from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile

from tidelog.shared.model.base import Instant, Spec, Target
from tidelog.shared.model.common import cron
from tidelog.shared.model.scaling.autoscaler import is_dry_run
from tidelog.shared.model.scheduled import Scheduled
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


class Schedule(Scheduled, kw_only=True):
    spec: ScheduleSpec

    @property
    def dry_run(self) -> bool:
        return is_dry_run(self.annotations)

    def uses(self) -> tuple[Target, ...]:
        return (self.spec.target,)
