"""Events that the policy service writes about scheduled actions."""

from msgspec import field
from msgspec.structs import replace

from tidelog.shared.model.base import Instant, Ref, Stamp, Value
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.scaling.scheduled_action import Schedule
from tidelog.shared.model.scaling.steps_and_reasons import Managed, Suspended
from tidelog.shared.model.scheduled import Scheduled
from tidelog.shared.model.workloads.group import Request, Resize, Workload
from tidelog.shared.model.world import World


class _Run(Event[Schedule]):
    target: Ref
    due: Instant

    def change(self, schedule: Schedule, at: Stamp) -> Schedule:
        return replace(schedule, handled_until=self.due, last_run=self.due, because=at.id)

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.target,)


class ScheduleRan(_Run):
    requested: Resize = field(name="wish")
    """The sizes that it sets, merged with those of the overdue runs that it supersedes."""
    resize: Resize
    """The same sizes, clamped to the bounds that it does not change."""
    dry_run: bool = False

    def words(self) -> str:
        verb = "Dry run: would ask" if self.dry_run else "Asks"
        words = f"{verb} {self.target} for {self.requested}, as was due at {timestamp(self.due)}."
        if self.resize != self.requested:
            words += f" The bounds in force make it {self.resize}."
        return words

    def apply_side_effects(self, world: World, _: Schedule, at: Stamp) -> None:
        target = None if self.dry_run else world.resources.get(self.target.uid)
        if isinstance(target, Workload):
            world.put(replace(target, requests=(*target.requests, Request(at.id, self.resize))))


class Overtaken(Value, tag=True, tag_field="type"):
    by: Ref

    def __str__(self) -> str:
        return f"{self.by} is due too, and the two are merged into its run"


class ScheduleSkipped(_Run):
    reason: Overtaken | Suspended | Managed

    def words(self) -> str:
        return f"Skipped its run of {timestamp(self.due)} on {self.target}: {self.reason}."

    @property
    def is_warning(self) -> bool:
        return True


class ScheduleRewound(Event[Scheduled]):
    handled_until: Instant = field(name="settled")

    def words(self) -> str:
        before = timestamp(self.handled_until)
        return f"The clock went back from {before}. Its next run is counted from now."

    def change(self, schedule: Scheduled, at: Stamp) -> Scheduled:
        return replace(schedule, handled_until=at.time, because=at.id)

    @property
    def is_warning(self) -> bool:
        return True


class ScheduleEnded(Event[Schedule]):
    end_time: Instant

    def words(self) -> str:
        return f"Removed, as its end time of {timestamp(self.end_time)} has passed."

    def change(self, schedule: Schedule, at: Stamp) -> Schedule:
        return replace(schedule, because=at.id)

    def apply_side_effects(self, world: World, schedule: Schedule, _: Stamp) -> None:
        world.drop(world.resources[schedule.uid])


Events = ScheduleRan | ScheduleSkipped | ScheduleRewound | ScheduleEnded
