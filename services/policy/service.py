"""The policy service. It batches alarm repeats, and keeps the stabilization windows in memory."""

import asyncio
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf

from msgspec.structs import replace

from tidelog.services.policy.hpa_and_target_tracking import Proposers, act_on, assess, proposers_for
from tidelog.services.policy.next_change import LookAhead, Outlook
from tidelog.services.policy.outcomes import blocked_reason
from tidelog.services.policy.rules import RULES
from tidelog.services.policy.simple_and_step import BATCH_SECONDS
from tidelog.services.policy.stabilization import Recommendations, recommendation_of
from tidelog.services.policy.targets import find_scaler_and_target
from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Backend
from tidelog.shared.config import POLICY
from tidelog.shared.model.base import Instant, Resource, Seconds, Uid
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.inputs import (
    RecommendationHistory,
    Repeat,
    Repeats,
    ScalerReading,
    Signals,
    Wake,
)
from tidelog.shared.model.scaling.autoscaler import Assessment, Scaler
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.rules.decision import Rules
from tidelog.shared.rules.scale_to_zero import bounds_of
from tidelog.shared.runtime.runtime import Runtime

_decode_uids = codec.decoder(list[Uid])


def build(backend: Backend) -> Runtime:
    return PolicyService(backend)


@dataclass
class _ScalerState:
    """What is kept in memory for one generation of an autoscaler."""

    generation: int
    recommendations: Recommendations
    reading: ScalerReading | None = None
    assessment: Assessment | None = None
    proposers: Proposers = field(default_factory=dict)
    ahead: list[tuple[Instant, int]] = field(default_factory=list)
    """In a simulation, what the readings that are being skipped recommend, and from when."""


class PolicyService(Runtime):
    def __init__(
        self, backend: Backend, rules: Rules = RULES, *, drops_idle_readings: bool = False
    ) -> None:
        """With `drops_idle_readings`, a reading is queued only if it leads to an event right now.

        That saves assessing it twice. It suits a simulation, where the queue adds no delay.
        """
        super().__init__(POLICY, rules, backend, lambda _: self._serve_assessments())
        self._drops_idle_readings = drops_idle_readings
        self._states: dict[Uid, _ScalerState] = {}
        self._batches: dict[Uid, dict[tuple[Uid, Uid], Repeat]] = {}

    def take(self, signal: Signals) -> None:
        match signal:
            case Repeat():
                self._add_to_batch(signal)
            case ScalerReading():
                self._read(signal)
            case Wake():
                if found := find_scaler_and_target(self.world, signal, self.now()):
                    scaler, target = found
                    wanted = max(1, target.requested_size.desired)
                    self._state_of(scaler).recommendations.note(wanted, self.now())
                    super().take(signal)
            case _:
                super().take(signal)

    def next_change(self, reading: ScalerReading, outlook: Outlook, until: Instant) -> Instant:
        """When one of the readings that follow this one could first scale, and at most `until`."""
        state = self._states.get(reading.uid)
        found = find_scaler_and_target(self.world, reading, reading.time)
        if not (found and state and state.reading and state.assessment):
            return until
        look = LookAhead(self.world, *found, state.reading, state.proposers)
        state.ahead = look.recommended
        return look.next_change(state.assessment, state.recommendations, outlook, until)

    def repeat_until(self, reading: ScalerReading, last: Instant) -> None:
        """Update the stabilization windows as if the readings until then had been made."""
        if state := self._states.get(reading.uid):
            for (first, wanted), (end, _) in pairwise([*state.ahead, (inf, 0)]):
                if first <= last:
                    state.recommendations.note(wanted, min(last, round(end - 1, 3)))

    def _add_to_batch(self, repeat: Repeat) -> None:
        policy = self.world.get(Policy, repeat.policy)
        target = policy and self.world.find(Workload, policy.namespace, policy.spec.target)
        if target is None:
            return
        if target.uid not in self._batches:
            asyncio.get_running_loop().call_later(BATCH_SECONDS, self._submit_batch, target.uid)
        batch = self._batches.setdefault(target.uid, {})
        other = batch.get((repeat.uid, repeat.policy), repeat)
        batch[repeat.uid, repeat.policy] = max(repeat, other, key=lambda each: each.time)

    def _submit_batch(self, target: Uid) -> None:
        if (repeats := self._batches.pop(target, None)) and target in self.world.resources:
            super().take(
                Repeats(tuple(repeats.values()), uid=target, generation=0, time=self.now())
            )

    def _read(self, reading: ScalerReading) -> None:
        if not (found := find_scaler_and_target(self.world, reading, self.now())):
            return
        scaler, target = found
        state, size = self._state_of(scaler), target.requested_size.desired
        if state.reading and reading.time <= state.reading.time <= self.now():
            return
        now = reading.time
        peers = {
            peer.uid: self._need_of(peer, target, now)
            for peer in self.world.referrers(Scaler, target)
            if peer is not scaler and _can_veto_scale_in(peer, target)
        }
        state.reading = replace(
            reading,
            history=RecommendationHistory(*state.recommendations.extremes(size, now), peers),
        )
        state.assessment = self._assess(scaler, target, state.reading, state)
        state.recommendations.note(recommendation_of(state.assessment), now)

    def _need_of(self, peer: Scaler, target: Workload, now: Instant) -> int:
        """The smallest size that it would let another autoscaler scale in to."""
        need = self._state_of(peer).recommendations.need(target.requested_size.desired, now)
        lowest, highest = bounds_of(peer, target)
        return max(lowest, need if highest is None else min(need, highest))

    def _assess(
        self, scaler: Scaler, target: Workload, reading: ScalerReading, state: _ScalerState
    ) -> Assessment:
        if not self._drops_idle_readings:
            super().take(reading)
            return assess(self.world, scaler, target, reading)
        state.proposers, state.ahead = proposers_for(self.world, scaler, target, reading), []
        assessment, now = assess(self.world, scaler, target, reading, state.proposers), self.now()
        if self.is_leader and act_on(self.world, scaler, target, reading, assessment, now).events:
            super().take(reading)
        return assessment

    def _state_of(self, scaler: Scaler) -> _ScalerState:
        state = self._states.get(scaler.uid)
        if state is None or state.generation != scaler.generation:
            state = _ScalerState(scaler.generation, Recommendations(scaler.spec.scaling_behavior))
            self._states[scaler.uid] = state
        return state

    async def _serve_assessments(self) -> None:
        try:
            with self.replica.listening(self._forget_deleted):
                async with self.backend.bus.serve(subjects.ASSESSMENTS, self._answer_query):
                    await asyncio.Event().wait()
        finally:
            self._states.clear()
            self._batches.clear()

    def _forget_deleted(self, _: Entry, changed: list[Resource]) -> None:
        for resource in changed:
            if resource.uid not in self.world.resources:
                self._states.pop(resource.uid, None)

    async def _answer_query(self, question: bytes) -> bytes | None:
        try:
            uids = _decode_uids(question)
        except codec.UNREADABLE:
            return None
        states = ((uid, self._states.get(uid)) for uid in uids)
        return codec.encode(
            {
                uid: replace(state.assessment, ages=_ages(state.reading))
                for uid, state in states
                if state
                and state.reading
                and state.assessment
                and find_scaler_and_target(self.world, state.reading, self.now())
            }
        )


def _ages(reading: ScalerReading) -> tuple[Seconds, ...]:
    return tuple(reading.time - (value.sampled or reading.time) for value in reading.values)


def _can_veto_scale_in(peer: Scaler, target: Workload) -> bool:
    """Whether it has to agree before another autoscaler of its target scales in."""
    if not peer.spec.metric_targets or peer.is_dry_run or blocked_reason(peer, target):
        return False
    return (
        not isinstance(peer, Policy)
        or peer.spec.scaling_behavior.scale_down.select_policy != "Disabled"
    )
