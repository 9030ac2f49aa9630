"""The autoscalers' passes, one a second, less those in which nothing can change.

A pass comes out as the one before did, unless a sample differs, the world has changed, an average
is still moving, or one of the rules' own deadlines has come. The passes between are not made, but
the gauges and the windows of wishes are told of them, so that they hold just what they would have.
"""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from math import ceil, inf

from msgspec.structs import replace

from tidelog.services.metrics.readings import autoscalers
from tidelog.services.metrics.readings.autoscaler_values import START_UP_SECONDS
from tidelog.services.policy.hpa_and_target_tracking import (
    SHORTEST_WAKE_SECONDS,
    act_on,
    addressee,
    assess,
)
from tidelog.services.policy.rate_limits import limits_until
from tidelog.services.policy.service import Policies
from tidelog.services.replay.simulation.feed import Feed
from tidelog.shared.model.base import Instant, Resource, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events.sizes import Held, WouldScale
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.inputs import ScalerReading
from tidelog.shared.model.scaling.autoscaler import Assessment, Scaler
from tidelog.shared.model.scaling.metric_targets import NEWS_SECONDS, Aim, Measure
from tidelog.shared.model.scaling.steps_and_reasons import RateLimited, Tracked
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.runtime.runtime import Runtime

_PASS_AT = autoscalers.BEAT.delay
_ROUNDING_SECONDS = 0.01


class SkippingPolicies(Policies):
    def _assess(self, scaler: Scaler, target: Workload, reading: ScalerReading) -> Assessment:
        """Most readings lead to nothing, and need not be worked out twice."""
        assessment, now = assess(self.world, scaler, target, reading), self.now()
        is_acting = not self._idle_because
        if is_acting and act_on(self.world, scaler, target, reading, assessment, now).events:
            Runtime.take(self, reading)
        return assessment

    def wish_again(self, reading: ScalerReading, time: Instant) -> None:
        """As if that reading had come again each second, until then."""
        if (memory := self._memories.get(reading.uid)) and memory.assessment:
            memory.wishes.note(_wish(memory.assessment), time)

    def deadlines(self, reading: ScalerReading) -> Iterator[Instant]:
        """The times at which the same samples could come to another answer."""
        now, memory = reading.time, self._memories.get(reading.uid)
        found = addressee(self.world, reading, now)
        if not (found and memory and memory.reading and memory.assessment):
            return
        (scaler, target), recall, assessment = found, memory.reading.recall, memory.assessment
        wish, has_peers = _wish(assessment), len(self.world.users(Scaler, target)) > 1
        if _is_in_doubt(assessment):
            sure = tuple(replace(measure, doubt=0) for measure in reading.measures)
            later = assess(self.world, scaler, target, replace(memory.reading, measures=sure))
            if _wish(later) != wish:
                yield now + 1
        if has_peers and (recall.highest is None or recall.highest.size < wish):
            yield now + 1  # A peer that was read before it has yet to hear of this.
        if has_peers or wish != assessment.start:
            extremes = filter(None, (recall.lowest, recall.highest))
            yield from (extreme.until for extreme in extremes if extreme.size != wish)
        if any(isinstance(step, RateLimited) for step in assessment.steps):
            paces = scaler.spec.paces
            for rate in (*paces.scale_up.policies, *paces.scale_down.policies):
                yield from (limits_until(change, rate) for change in target.changes)
        yield from (change.warm_at(now) for change in target.changes if change.warmup)
        pods = self.world.pods_of(target)
        for pod in pods:
            yield from (t + NEWS_SECONDS for t in (pod.started, pod.status.ready_since) if t)
        for aim, measure in zip(scaler.spec.aims, reading.measures, strict=True):
            yield from _ageing(aim, measure, pods, now)
            yield from _settling(aim, target, may_sleep=reading.has_requests is not None)


def _wish(assessment: Assessment) -> int:
    return assessment.size if assessment.wish is None else assessment.wish


def _is_in_doubt(assessment: Assessment) -> bool:
    """Doubt shrinks with each second that looks the same."""
    steps = assessment.steps
    return any(isinstance(step, Tracked) and step.kept in {"noise", "left out"} for step in steps)


def _ageing(aim: Aim, measure: Measure, pods: list[Pod], now: Instant) -> Iterator[Instant]:
    """When samples start or cease to count."""
    if aim.statistic in autoscalers.SUMMED:
        yield now + 1
    if measure.sampled is not None:
        is_overdue = autoscalers.is_own(aim) and measure.sampled < int(now)
        yield now + 1 if is_overdue else measure.sampled + autoscalers.HELD_SECONDS + 1
    for pod in pods if aim.is_cpu else ():
        if (ready := pod.status.ready_since) is not None and pod.uid not in measure.pods:
            yield from (ceil(ready + 0.5), ceil(ready + START_UP_SECONDS))


def _settling(aim: Aim, target: Workload, *, may_sleep: bool) -> Iterator[Instant]:
    """When the last change of size has had time to show."""
    if target.changes and (finished := target.changes[-1].finished) is not None:
        if may_sleep or not aim.is_per_pod:
            yield from (finished + SHORTEST_WAKE_SECONDS, finished + aim.period)
        if not (aim.is_per_pod and autoscalers.is_own(aim)):
            yield ceil(finished)


class Passes(autoscalers.Autoscalers):
    def __init__(
        self, runtime: Runtime, feed: Feed, policies: SkippingPolicies, skips_until: Instant
    ) -> None:
        super().__init__(runtime, feed.watches, feed.live)
        self._feed = feed
        self._policies = policies
        self._skips_until = skips_until
        self._readings: list[ScalerReading] = []
        """Those of the latest pass."""
        self._stirred = asyncio.Event()
        feed.watches.on_change.append(self._stirred.set)

    async def run(self) -> None:
        last = -inf
        with self._runtime.replica.listening(self._notice):
            while True:
                second = await self._until_next(last, self._next_change())
                if self._readings and second > last + 1:
                    self._make_up_for(int(second - last) - 1, second - 1)
                await self._feed.catch_up()
                self._stirred.clear()
                self._readings, last = [], second
                await self._make_pass(second)

    async def _send(self, reading: ScalerReading) -> None:
        self._readings.append(reading)
        self._policies.take(reading)

    def _least_busy(self, pods: list[Pod], namespace: str, now: Instant) -> tuple[Uid, ...]:
        """Modelled pods are all alike."""
        return super()._least_busy(pods, namespace, now) if self._feed.has_real_pods else ()

    def _notice(self, entry: Entry, _: list[Resource]) -> None:
        if not all(isinstance(event, Held | WouldScale) for event in entry.commit.events):
            self._stirred.set()

    def _next_change(self) -> Instant:
        now, readings = self._runtime.now(), self._readings
        if not self._scalers():
            return inf
        levels = (gauge.level for gauges in self._gauges.values() for gauge in gauges)
        if self._feed.is_unreported or not all(level.is_flat for level in levels):
            return now
        deadlines = (time for reading in readings for time in self._policies.deadlines(reading))
        soonest = min((time for time in deadlines if time > now), default=inf)
        return min(soonest, self._feed.next_change, self._skips_until)

    async def _until_next(self, last: float, due: Instant) -> int:
        """Wait for the first pass that is at or after a time, or after a change of the world."""
        clock = self._runtime.backend.clock
        if due > last + 1 + _PASS_AT and not self._stirred.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(None if due == inf else _early(due) - clock()):
                    await self._stirred.wait()
        second = int(max(last + 1, ceil(clock() - _PASS_AT)))
        await asyncio.sleep(second + _PASS_AT - clock())
        return second

    def _make_up_for(self, skipped: int, last: int) -> None:
        for gauges in self._gauges.values():
            for gauge in gauges:
                gauge.level.repeat(skipped)
        for reading in self._readings:
            self._policies.wish_again(reading, round(last + _PASS_AT, 3))


def _early(time: Instant) -> Instant:
    return time - _ROUNDING_SECONDS
