"""Delays each simulated controller step by as long as the recorded one took.

A simulated service takes no time. But cooldowns, warm-ups and rate limits count from when a step
was taken, and a few milliseconds can put their end on the other side of a reading.
"""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import replace

from tidelog.shared.model.base import Instant, Uid
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.log.commit import Commit
from tidelog.shared.model.log.inputs import Input, Reconcile
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, Rules
from tidelog.shared.runtime.work_queue import TIMER_SLACK

LATE_SECONDS = 0.5
"""A recorded step more than this much later than the simulated one is not the same step."""


class RecordedLatency:
    def __init__(self) -> None:
        self._times: dict[tuple[type, Uid], list[Instant]] = defaultdict(list)

    def note(self, commit: Commit) -> None:
        if isinstance(commit.input, Reconcile):
            for event in commit.events:
                self._times[type(event), event.resource.uid].append(commit.now)

    def delay(self, rules: Rules) -> Rules:
        """The same rules, except that a decision waits until the time of its recorded match."""

        def decide(world: World, given: Input, now: Instant) -> Decision:
            decision = rules.decide(world, given, now)
            is_step = isinstance(given, Reconcile) and decision.events
            if is_step and (due := self._due(decision.events[0], now)) > now:
                return Decision(wake_at=due - TIMER_SLACK)
            return decision

        return replace(rules, decide=decide) if self._times else rules

    def _due(self, event: AnyEvent, now: Instant) -> Instant:
        times = self._times.get((type(event), event.resource.uid), [])
        index = bisect_left(times, now)
        return times[index] if index < len(times) and times[index] <= now + LATE_SECONDS else now
