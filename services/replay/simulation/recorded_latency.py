"""How long the services took over each step, so that a step that is taken again takes as long.

A simulated service takes no time. But cooldowns, warm-ups and rate limits count from when a step
was taken, and a few milliseconds can put their end on the other side of a reading.
"""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import replace

from tidelog.shared.model.base import Instant, Uid
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.log.commit import Commit
from tidelog.shared.model.log.inputs import Input, Look
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, Rules

LATE_SECONDS = 0.5
"""A step that was recorded longer than this after it could have been taken is another step."""
_TIMER_SLACK = 0.001


class Tempo:
    def __init__(self) -> None:
        self._times: dict[tuple[type, Uid], list[Instant]] = defaultdict(list)

    def note(self, commit: Commit) -> None:
        for event in commit.events if isinstance(commit.input, Look) else ():
            self._times[type(event), event.resource.uid].append(commit.now)

    def slow(self, rules: Rules) -> Rules:
        """They decide all that they would, and only wait where their like really waited."""

        def decide(world: World, given: Input, now: Instant) -> Decision:
            decision = rules.decide(world, given, now)
            is_step = isinstance(given, Look) and decision.events
            if is_step and (due := self._due(decision.events[0], now)) > now:
                return Decision(wake_at=due - _TIMER_SLACK)
            return decision

        return replace(rules, decide=decide) if self._times else rules

    def _due(self, event: AnyEvent, now: Instant) -> Instant:
        times = self._times.get((type(event), event.resource.uid), [])
        index = bisect_left(times, now)
        return times[index] if index < len(times) and times[index] <= now + LATE_SECONDS else now
