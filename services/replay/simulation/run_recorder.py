"""Collects sizes, scaling actions and alarm changes from a recorded or simulated run."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tidelog.services.replay.simulation import elasticity
from tidelog.services.replay.simulation.demand import WorkloadName
from tidelog.services.replay.simulation.results import AlarmChange, Course, Outcome, Resizing, Steps
from tidelog.shared.model.base import EventId, Instant, Resource, Uid
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.alarms import AlarmChanged
from tidelog.shared.model.events.sizes import Scaled
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World


class NeededPods(NamedTuple):
    """How many pods a workload's load needed, over time."""

    steps: Steps
    basis: str


class Action(NamedTuple):
    """A workload's change of size, or its new pod."""

    time: Instant
    workload: WorkloadName
    what: tuple[int, int] | Uid


@dataclass
class _Counts:
    exists: Steps = field(default_factory=list)
    """1 or 0."""
    desired: Steps = field(default_factory=list)
    ready: Steps = field(default_factory=list)
    running: Steps = field(default_factory=list)
    """Pods count from placement until they finish, which is what would be paid for."""
    ready_pods: set[Uid] = field(default_factory=set)
    running_pods: set[Uid] = field(default_factory=set)
    resizings: int = 0


class RunRecorder:
    def __init__(self, world: World, start: Instant) -> None:
        self._world = world
        self._start = start
        self._counts: dict[WorkloadName, _Counts] = defaultdict(_Counts)
        self._owners: dict[Uid, WorkloadName] = {}
        self._asked: dict[EventId, AnyEvent] = {}
        self.actions: list[Action] = []
        self._resizings: list[Resizing] = []
        self._alarms: list[AlarmChange] = []
        self._count(list(world.resources.values()), start)

    @property
    def workloads(self) -> set[WorkloadName]:
        return set(self._counts)

    def record(self, entry: Entry, changed: list[Resource]) -> None:
        now = max(self._start, entry.commit.now)
        for index, event in enumerate(entry.commit.events):
            ref, at = event.resource, EventId(entry.position, index)
            if isinstance(event, AlarmChanged) and event.old != event.new:
                self._alarms.append(AlarmChange(_time(now), ref.name, ref.namespace, event.new))
            elif (workload := self._world.get(Workload, ref.uid)) and workload.owner is None:
                if isinstance(event, Scaled):
                    self._note_resizing(workload, event, now)
                elif any(request.event == at for request in workload.requests):
                    self._asked[at] = event
        self._count(changed, now)

    def _note_resizing(self, workload: Workload, event: Scaled, now: Instant) -> None:
        cause, old, new = event.cause, event.old.desired, event.new.desired
        asked = self._asked.pop(cause, None) if isinstance(cause, EventId) else None
        if old != new:
            reason = ""
            if asked:
                reason = asked.words()
            elif isinstance(cause, str):
                reason = f"By {cause}."
            self._counts[WorkloadName.of(workload)].resizings += 1
            self.actions.append(Action(now, WorkloadName.of(workload), (old, new)))
            self._resizings.append(
                Resizing(_time(now), str(workload.ref), workload.namespace, old, new, reason)
            )

    def _count(self, changed: list[Resource], now: Instant) -> None:
        world = self._world
        for resource in changed:
            if isinstance(resource, Workload) and resource.owner is None:
                current = world.get(Workload, resource.uid)
                size = current.size.desired if current else 0
                counts = self._counts[WorkloadName.of(resource)]
                elasticity.note(counts.desired, now, size)
                elasticity.note(counts.exists, now, int(current is not None))
            elif isinstance(resource, Pod) and (name := self._owner(resource, now)):
                counts, pod = self._counts[name], world.get(Pod, resource.uid)
                for steps, pods, is_counted in (
                    (counts.ready, counts.ready_pods, pod and pod.ready and pod.active),
                    (counts.running, counts.running_pods, pod and pod.host and not pod.finished),
                ):
                    if is_counted:
                        pods.add(resource.uid)
                    else:
                        pods.discard(resource.uid)
                    elasticity.note(steps, now, len(pods))
                if pod is None:
                    del self._owners[resource.uid]

    def _owner(self, pod: Pod, now: Instant) -> WorkloadName | None:
        if pod.uid not in self._owners and (name := WorkloadName.behind(self._world, pod)):
            self._owners[pod.uid] = name
            if pod.uid in self._world.resources:
                self.actions.append(Action(now, name, pod.uid))
        return self._owners.get(pod.uid)

    def limit_to_lifetime(self, name: WorkloadName, need: NeededPods) -> NeededPods:
        """A metric such as a queue's depth outlives a deleted workload, which needs no pods."""
        if name not in self._counts or not (exists := self._counts[name].exists):
            return need
        steps: Steps = []
        for time, (pods, is_live) in elasticity.together([need.steps, exists]):
            if time >= need.steps[0][0]:
                elasticity.note(steps, time, pods if is_live else 0)
        return NeededPods(steps, need.basis)

    def close(
        self,
        end: Instant,
        workloads: set[WorkloadName],
        needs: Mapping[WorkloadName, NeededPods],
        notes: list[str],
    ) -> Outcome:
        start, courses = self._start, []
        for name in sorted(workloads, key=lambda name: (name.namespace, str(name.target))):
            counts, need = self._counts[name], needs.get(name, NeededPods([], ""))
            summary = elasticity.summarize(
                counts.running, counts.ready, need.steps, counts.resizings, end
            )
            desired, ready = (
                elasticity.downsample(s, start) for s in (counts.desired, counts.ready)
            )
            demand = elasticity.downsample(need.steps, need.steps[0][0]) if need.steps else []
            courses.append(
                Course(
                    str(name.target), name.namespace, summary, desired, ready, demand, need.basis
                )
            )
        peak = elasticity.peak([self._counts[name].running for name in workloads])
        summary = elasticity.total([course.summary for course in courses], peak)
        return Outcome(
            _time(start), _time(end), summary, self._resizings, self._alarms, courses, notes
        )


def _time(time: Instant) -> str:
    return timestamp(time, "milliseconds")
