"""The clock rules that a ScheduledAction and a CronJob share."""

from collections import deque
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, Self

from msgspec import field
from msgspec.structs import replace

from tidelog.shared.model.base import Instant, Lookup, Resource, Stamp


class Scheduled(Resource, kw_only=True):
    """A resource that acts at set times. Its spec has `timing`, `ends` and `runs_after`."""

    handled_until: Instant = field(name="settled")
    """Every run up to this time has been handled."""
    last_run: Instant | None = None
    """When its latest run was due."""

    @classmethod
    def initial_status(cls, _: Any, at: Stamp) -> dict[str, Any]:
        return {"handled_until": at.time}

    def update(self, spec: Any, changed: tuple[str, ...], at: Stamp, world: Lookup) -> Self:
        """New timing counts from now, so that its earlier occurrences are not run as missed."""
        updated = super().update(spec, changed, at, world)
        if spec.timing == self.spec.timing:
            return updated
        return replace(updated, handled_until=at.time)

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
