"""Looks for symptoms every few seconds, and tells the rules how long each has lasted.

A commit only marks what it changed, and a round examines only those subjects and the ones that
have a symptom or a problem. Time is counted in rounds, so that nothing starts or ends because this
service was paused, or because a clock jumped.
"""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from itertools import count

import structlog

from tidelog.services.alarms.problems.observations import Observed, observe
from tidelog.shared.config import ALARMS
from tidelog.shared.model.base import Ref, Resource, Seconds, Uid
from tidelog.shared.model.common.formatting import age
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.problem_report import ProblemReport
from tidelog.shared.model.problems.problem import NATS, Symptom, part
from tidelog.shared.rules.problems.listing import subject_of, symptoms
from tidelog.shared.runtime.runtime import Runtime

ROUND_SECONDS = 5
_ROUNDS_PER_RESYNC = 12
"""Every subject is examined this often, for the symptoms that time alone brings."""


class ProblemWatcher:
    def __init__(self, runtime: Runtime, other_parts: Collection[str]) -> None:
        """`other_parts` are the services to watch that never write to the log."""
        self._runtime = runtime
        self._world = runtime.world
        self._other_parts = other_parts
        self._changed: dict[Uid, Resource] = {}
        self._pending: dict[Ref, ProblemReport] = {}
        """The last report on each subject that has a problem about to start or end."""
        self._failed: set[Uid] = set()

    async def run(self) -> None:
        clock = asyncio.get_running_loop().time
        unreachable_since = None
        with self._runtime.replica.listening(self._on_commit):
            for number in count():
                await asyncio.sleep(ROUND_SECONDS)
                observed = await observe(self._runtime, self._other_parts)
                if observed is None:
                    unreachable_since = unreachable_since or clock()
                    self._pending.clear()
                    continue
                if unreachable_since:
                    await self._report_outage(round(clock() - unreachable_since))
                    unreachable_since = None
                resync = number % _ROUNDS_PER_RESYNC == 0
                for subject in dict.fromkeys(self._subjects(observed, resync=resync)):
                    await self._examine(subject, observed.get(subject, ()))

    def _on_commit(self, _: Entry, changed: list[Resource]) -> None:
        for resource in changed:
            self._changed[resource.ref.uid] = resource

    def _subjects(self, observed: Observed, *, resync: bool) -> Iterator[Ref]:
        world, changed, self._changed = self._world, self._changed, {}
        yield from (*observed, *self._pending)
        yield from (each.resource for found in world.problems.values() for each in found.values())
        if resync:
            yield from (each.ref for each in world.resources.values() if not each.owner)
            return
        for resource in changed.values():
            yield subject_of(world, resource)
            if isinstance(resource, Pod):
                yield from (service.ref for service in world.services_selecting(resource))

    async def _examine(self, subject: Ref, observed: Sequence[Symptom]) -> None:
        last = self._pending.pop(subject, None) or ProblemReport(subject)
        try:
            found = symptoms(self._world, subject.uid, self._runtime.now(), observed)
        except Exception:  # noqa: BLE001 - one resource's fault must not stop the others
            if subject.uid not in self._failed:
                self._failed.add(subject.uid)
                structlog.get_logger().exception("cannot examine it", resource=str(subject))
            return
        problems = self._world.problems.get(subject.uid, {})
        new = (reason for reason in found if found[reason].conclusive and reason not in problems)
        present = {reason: _longer(last.present, reason) for reason in new}
        absent = {
            reason: _longer(last.absent, reason) for reason in problems if reason not in found
        }
        if present or absent:
            report = ProblemReport(subject, present, absent, tuple(observed))
            self._pending[subject] = report
            await self._runtime.submit(report)

    async def _report_outage(self, seconds: Seconds) -> None:
        """Nothing can be committed without NATS, so its outage is recorded afterwards."""
        message = f"The alarms service could not reach NATS for {age(seconds)}. It is back."
        symptom = Symptom("PartDown", message, "tidelog status", ALARMS)
        await self._runtime.submit(ProblemReport(part(NATS), {"PartDown": seconds}, {}, (symptom,)))


def _longer(durations: dict[str, Seconds], reason: str) -> Seconds:
    return durations[reason] + ROUND_SECONDS if reason in durations else 0
