"""When an autoscaler can next scale, although its samples and the world do not change.

A simulation skips the readings before then. A rule that depends on time must list its deadline
here. test_skipping_passes_changes_no_result compares runs with and without skipping.
"""

from collections.abc import Iterable, Iterator
from typing import Protocol

from msgspec.structs import replace

from tidelog.services.policy.hpa_and_target_tracking import Proposers, assess, propose
from tidelog.services.policy.instance_warmup import warmup_ends
from tidelog.services.policy.rate_limits import rate_limit_ends
from tidelog.services.policy.scale_to_zero import SHORTEST_WAKE_SECONDS
from tidelog.services.policy.stabilization import Recommendations, recommendation_of, window_ends
from tidelog.shared.model.base import Instant
from tidelog.shared.model.log.inputs import RecommendationHistory, ScalerReading
from tidelog.shared.model.scaling.autoscaler import Assessment, Scaler
from tidelog.shared.model.scaling.metric_targets import PROPAGATION_SECONDS, MetricValue, is_ready
from tidelog.shared.model.scaling.steps_and_reasons import RateLimited, Tracked
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World

Values = tuple[MetricValue, ...]

_RECHECK_SECONDS = 8


class Outlook(Protocol):
    """The values of the readings to come, which move as their noise filters settle."""

    def advance(self) -> Values: ...

    def extremes(self) -> Iterator[Values] | None: ...


class LookAhead:
    """Runs the rules on the readings that will follow one, for as long as they would not scale."""

    def __init__(
        self,
        world: World,
        scaler: Scaler,
        target: Workload,
        reading: ScalerReading,
        proposers: Proposers,
    ) -> None:
        self.recommended: list[tuple[Instant, int]] = []
        """Each recommendation on the way, with the time of the first reading that makes it."""
        self._world, self._scaler, self._target = world, scaler, target
        self._reading, self._proposers = reading, proposers
        self._has_peers = len(world.referrers(Scaler, target)) > 1

    def next_change(
        self, assessment: Assessment, windows: Recommendations, outlook: Outlook, until: Instant
    ) -> Instant:
        """The time of the first reading that must really be made, and at most `until`."""
        world, scaler, target, reading = self._world, self._scaler, self._target, self._reading
        now, wanted = reading.time, recommendation_of(assessment)
        self.recommended.append((now, wanted))
        highest = reading.history.highest
        if self._has_peers and (highest is None or highest.size < wanted):
            # Peers that were assessed first have not seen this recommendation yet.
            return min(until, now + 1)
        deadlines = (
            *warmup_ends(target, now),
            *_readiness_deadlines(world, target, now),
            *_settling_deadlines(scaler, target, may_sleep=reading.has_requests is not None),
        )
        until = _earliest(deadlines, now, until)
        due = _earliest(self._limit_ends(reading, assessment), now, until)
        if assessment.recommendation is None or not self._proposers:
            return due
        windows = windows.copy()
        for time, values in self._new_proposals(outlook, until):
            if due <= time or self._has_peers:
                return min(due, time)
            windows.note(wanted, round(time - 1, 3))
            history = RecommendationHistory(*windows.extremes(assessment.start, time))
            reading = replace(reading, values=values, history=history, time=time)
            assessment = assess(world, scaler, target, reading, self._proposers)
            if assessment.size != assessment.start:
                return time
            wanted = recommendation_of(assessment)
            self.recommended.append((time, wanted))
            due = _earliest(self._limit_ends(reading, assessment), time, until)
        return due

    def _new_proposals(self, outlook: Outlook, until: Instant) -> Iterator[tuple[Instant, Values]]:
        """The readings in which some metric proposes another size than a second before.

        A proposal moves one way with its value, and towards the present size with its noise margin.
        So once the extremes of both agree, none of the readings that are left can differ.
        """
        time, proposed = self._reading.time, self._proposed(self._reading.values)
        recheck = time
        while (time := round(time + 1, 3)) < until:
            if time >= recheck and (extremes := outlook.extremes()):
                if all(self._proposed(values) == proposed for values in extremes):
                    return
                recheck = time + _RECHECK_SECONDS
            values = outlook.advance()
            if (latest := self._proposed(values)) != proposed:
                if [size for size, _ in latest] != [size for size, _ in proposed]:
                    yield time, values
                proposed, recheck = latest, time

    def _proposed(self, values: Values) -> list[tuple[int, bool]]:
        return [
            (step.size, isinstance(step, Tracked) and not step.kept)
            for step in propose(self._proposers, values)
        ]

    def _limit_ends(self, reading: ScalerReading, assessment: Assessment) -> Iterator[Instant]:
        """When the windows and rate limits that hold a recommendation back could let it go."""
        wanted = recommendation_of(assessment)
        if self._has_peers or wanted != assessment.start:
            yield from window_ends(reading.history, wanted)
        if any(isinstance(step, RateLimited) for step in assessment.steps):
            yield from rate_limit_ends(self._scaler.spec.scaling_behavior, self._target.changes)


def _earliest(times: Iterable[Instant], after: Instant, at_most: Instant) -> Instant:
    return min([at_most, *[time for time in times if time > after]])


def _readiness_deadlines(world: World, target: Workload, now: Instant) -> Iterator[Instant]:
    """When pods that have just started, or just become ready, begin to count."""
    for pod in world.pods_of(target):
        if not is_ready(pod, now):
            times = (pod.started, pod.status.ready_since)
            yield from (time + PROPAGATION_SECONDS for time in times if time)


def _settling_deadlines(scaler: Scaler, target: Workload, *, may_sleep: bool) -> Iterator[Instant]:
    """When the last change of size has had time to show in the metrics."""
    if target.changes and (finished := target.changes[-1].finished) is not None:
        for metric in scaler.spec.metric_targets:
            if may_sleep or not metric.is_per_pod:
                yield finished + SHORTEST_WAKE_SECONDS
                yield finished + metric.period
