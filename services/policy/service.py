"""The policy service's shell. It adds to each signal what deciding needs, and the log lacks."""

import asyncio
from dataclasses import dataclass

from msgspec.structs import replace

from tidelog.services.policy.hpa_and_target_tracking import addressee, assess
from tidelog.services.policy.outcomes import barred
from tidelog.services.policy.rules import RULES
from tidelog.services.policy.simple_and_step import TOGETHER_SECONDS
from tidelog.services.policy.stabilization import Wishes
from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Backend
from tidelog.shared.config import POLICY
from tidelog.shared.model.base import Resource, Uid
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.inputs import Recall, Repeat, Repeats, ScalerReading, Signals, Wake
from tidelog.shared.model.scaling.autoscaler import Assessment, Scaler
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.runtime.runtime import Runtime

_decode_uids = codec.decoder(list[Uid])


def build(backend: Backend) -> Runtime:
    return Policies(backend)


@dataclass
class _Memory:
    """Of one generation of one autoscaler."""

    generation: int
    wishes: Wishes
    reading: ScalerReading | None = None
    assessment: Assessment | None = None


class Policies(Runtime):
    def __init__(self, backend: Backend) -> None:
        super().__init__(POLICY, RULES, backend, lambda _: self._remember())
        self._memories: dict[Uid, _Memory] = {}
        self._gathering: dict[Uid, dict[tuple[Uid, Uid], Repeat]] = {}

    def take(self, signal: Signals) -> None:
        match signal:
            case Repeat():
                self._gather(signal)
            case ScalerReading():
                self._read(signal)
            case Wake():
                if found := addressee(self.world, signal, self.now()):
                    scaler, target = found
                    wish = max(1, target.requested_size.desired)
                    self._memory(scaler).wishes.note(wish, self.now())
                    super().take(signal)
            case _:
                super().take(signal)

    def _gather(self, repeat: Repeat) -> None:
        policy = self.world.get(Policy, repeat.policy)
        target = policy and self.world.find(Workload, policy.namespace, policy.spec.target)
        if target is None:
            return
        if target.uid not in self._gathering:
            asyncio.get_running_loop().call_later(TOGETHER_SECONDS, self._hand_on, target.uid)
        gathered = self._gathering.setdefault(target.uid, {})
        other = gathered.get((repeat.uid, repeat.policy), repeat)
        gathered[repeat.uid, repeat.policy] = max(repeat, other, key=lambda each: each.time)

    def _hand_on(self, target: Uid) -> None:
        if (repeats := self._gathering.pop(target, None)) and target in self.world.resources:
            super().take(
                Repeats(tuple(repeats.values()), uid=target, generation=0, time=self.now())
            )

    def _read(self, reading: ScalerReading) -> None:
        if not (found := addressee(self.world, reading, self.now())):
            return
        scaler, target = found
        memory, size = self._memory(scaler), target.requested_size.desired
        if memory.reading and reading.time <= memory.reading.time <= self.now():
            return
        now = reading.time
        peers = {
            peer.uid: self._memory(peer).wishes.need(size, now)
            for peer in self.world.users(Scaler, target)
            if peer is not scaler and _has_a_say(peer, target)
        }
        memory.reading = replace(reading, recall=Recall(*memory.wishes.extremes(size, now), peers))
        memory.assessment = self._assess(scaler, target, memory.reading)
        wish = memory.assessment.wish
        memory.wishes.note(memory.assessment.size if wish is None else wish, now)

    def _assess(self, scaler: Scaler, target: Workload, reading: ScalerReading) -> Assessment:
        super().take(reading)
        return assess(self.world, scaler, target, reading)

    def _memory(self, scaler: Scaler) -> _Memory:
        memory = self._memories.get(scaler.uid)
        if memory is None or memory.generation != scaler.generation:
            memory = _Memory(scaler.generation, Wishes(scaler.spec.paces))
            self._memories[scaler.uid] = memory
        return memory

    async def _remember(self) -> None:
        try:
            with self.replica.listening(self._forget_the_gone):
                async with self.backend.bus.serve(subjects.ASSESSMENTS, self._tell):
                    await asyncio.Event().wait()
        finally:
            self._memories.clear()
            self._gathering.clear()

    def _forget_the_gone(self, _: Entry, changed: list[Resource]) -> None:
        for resource in changed:
            if resource.uid not in self.world.resources:
                self._memories.pop(resource.uid, None)

    async def _tell(self, question: bytes) -> bytes | None:
        try:
            uids = _decode_uids(question)
        except codec.UNREADABLE:
            return None
        memories = ((uid, self._memories.get(uid)) for uid in uids)
        return codec.encode(
            {
                uid: memory.assessment
                for uid, memory in memories
                if memory and memory.reading and addressee(self.world, memory.reading, self.now())
            }
        )


def _has_a_say(peer: Scaler, target: Workload) -> bool:
    """Whether it has to agree before another autoscaler of its target scales in."""
    if not peer.spec.aims or peer.is_shadow or barred(peer, target):
        return False
    return not isinstance(peer, Policy) or peer.spec.paces.scale_down.select_policy != "Disabled"
