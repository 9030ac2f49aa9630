"""Reads from the log what a what-if needs: the external inputs, and how pods behaved."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from tidelog.services.metrics.storage.windows import GRACE_SECONDS
from tidelog.services.replay.simulation.demand import WorkloadName
from tidelog.services.replay.simulation.recorded_latency import LATE_SECONDS, RecordedLatency
from tidelog.services.replay.simulation.run_recorder import RunRecorder
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.model.base import Instant, Resource, Seconds, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events.hosts import HostLost
from tidelog.shared.model.events.leadership import TookOver
from tidelog.shared.model.fold import fold
from tidelog.shared.model.log.commit import AnyInput, Entry
from tidelog.shared.model.log.host_reports import HostReport
from tidelog.shared.model.log.inputs import (
    AlarmReading,
    AnalysisReading,
    Command,
    ScalerReading,
    TakeOver,
    Wake,
)
from tidelog.shared.model.world import World

UNKNOWN_START_SECONDS = 30
_SAME_LAUNCH_SECONDS = 5
_FIRST_READING_SECONDS = 2


class ExternalInput(NamedTuple):
    """An input, such as a user's command, that does not depend on scaling decisions."""

    time: Instant
    input: AnyInput


class ServingChange(NamedTuple):
    time: Instant
    pod: str
    is_serving: bool
    is_wanted: bool
    """Whether its workload was meant to have any pod then."""


@dataclass
class _PodHistory:
    workload: WorkloadName
    created: Instant
    started: Instant | None = None
    ready: Instant | None = None
    stopping: Seconds | None = None
    is_serving: bool = False
    has_failed: bool = False


class Recording:
    def __init__(self, world: World, entries: Iterable[Entry], after: int, start: Instant) -> None:
        """The commits up to position `after` are the lead-in, which precedes the start."""
        self.world = world
        self.lead_in: list[Entry] = []
        self.external_inputs: list[ExternalInput] = []
        self.specs: dict[tuple[Uid, int], Resource] = {}
        """Every generation of all but pods, the oldest first."""
        self.owners: dict[str, WorkloadName] = {}
        self.examples: dict[WorkloadName, Pod] = {}
        self.serving_changes: list[ServingChange] = []
        self.restarts: list[tuple[Instant, str]] = []
        self.incidents = Counter[str]()
        self.latency = RecordedLatency()
        self._changed: dict[Uid, Instant] = {}
        self._pods: dict[Uid, _PodHistory] = {}
        self._job_pods: dict[Uid, PodBehavior] = {}
        self._note(list(world.resources.values()), 0)
        recorder = None
        for entry in entries:
            if entry.position <= after:
                self.lead_in.append(entry)
                self._note(fold(world, entry), entry.commit.now)
                self.incidents.clear()
                continue
            recorder = recorder or RunRecorder(world, start)
            changed = fold(world, entry)
            recorder.record(entry, changed)
            self._note(changed, entry.commit.now)
            self._note_commit(entry)
        self.recorder = recorder or RunRecorder(world, start)
        starts, stops = defaultdict(list), defaultdict(list)
        for history in self._pods.values():
            if history.ready is not None:
                starts[history.workload].append(max(0, history.ready - history.created))
            if history.stopping is not None:
                stops[history.workload].append(history.stopping)
        self.start_ups = {name: median(times) for name, times in starts.items()}
        self._stops = {name: median(times) for name, times in stops.items()}

    def pod_behavior(self, workload: WorkloadName | None, pod: Pod, now: Instant) -> PodBehavior:
        """How the same pod behaved in the recording, or else the median of its workload's pods."""
        if pod.runs_a_job:
            return self._job_pods.get(pod.uid, PodBehavior())
        usual = PodBehavior() if workload is None else self._usual_behavior(workload)
        history = self._pods.get(pod.uid)
        if history is None or abs(history.created - pod.created) > _SAME_LAUNCH_SECONDS:
            return usual
        ready = now + usual.starts_after if history.ready is None else max(now, history.ready)
        started = min(ready, max(now, history.started or ready))
        return PodBehavior(
            starts_after=started - now,
            ready_after=ready - started,
            gets_ready=history.ready is not None or not history.has_failed,
            stops_after=usual.stops_after if history.stopping is None else history.stopping,
        )

    def _usual_behavior(self, workload: WorkloadName) -> PodBehavior:
        return PodBehavior(
            starts_after=self.start_ups.get(workload, UNKNOWN_START_SECONDS),
            stops_after=self._stops.get(workload, PodBehavior.stops_after),
        )

    def _note_commit(self, entry: Entry) -> None:
        commit = entry.commit
        self.latency.note(commit)
        if isinstance(commit.input, Command | HostReport | TakeOver | Wake | AnalysisReading):
            self.external_inputs.append(ExternalInput(commit.now, commit.input))
        # A new autoscaler or alarm gets its first reading at once, off the usual schedule.
        watcher = self.world.resources.get(getattr(commit.input, "uid", ""))
        if watcher and commit.now > self._changed.get(watcher.uid, 0) + _FIRST_READING_SECONDS:
            self.incidents["decision"] += _lateness(commit.input, commit.now) > LATE_SECONDS
        for event in commit.events:
            if isinstance(event, TookOver) and event.epoch > 1:
                self.restarts.append((commit.now, event.resource.name))
            self.incidents["host"] += isinstance(event, HostLost)

    def _note(self, changed: list[Resource], now: Instant) -> None:
        for resource in changed:
            if isinstance(resource, Pod):
                self._note_pod(resource, now)
            elif (resource.uid, resource.generation) not in self.specs:
                self.specs[resource.uid, resource.generation] = resource
                self._changed[resource.uid] = now

    def _note_pod(self, last_seen: Pod, now: Instant) -> None:
        pod, history = self.world.get(Pod, last_seen.uid), self._pods.get(last_seen.uid)
        if pod and pod.runs_a_job and pod.finished:
            failed, length = pod.status.phase == "Failed", max(0, now - pod.created)
            ending = PodBehavior(starts_after=length, crashes=failed, completes=not failed)
            self._job_pods.setdefault(pod.uid, ending)
        if history is None:
            if not (pod and (workload := WorkloadName.behind(self.world, pod))):
                return
            history = self._pods[pod.uid] = _PodHistory(workload, pod.created)
            self.owners[pod.name], self.examples[workload] = workload, pod
        is_serving = bool(pod and pod.ready and pod.active)
        if is_serving != history.is_serving:
            history.is_serving = is_serving
            owner = history.workload.find(self.world)
            is_wanted = bool(owner and owner.size.desired)
            self.serving_changes.append(ServingChange(now, last_seen.name, is_serving, is_wanted))
        if pod is None or pod.status.stopped:
            if last_seen.stop and history.stopping is None:
                history.stopping = now - last_seen.stop.asked
        elif pod.stop is None and (pod.failing or pod.finished or _turned_unready(pod)):
            self.incidents["pod"] += bool(now) and not history.has_failed
            history.has_failed = True
        elif history.ready is None and not pod.restarts:
            history.started, history.ready = pod.started, pod.status.ready_since


def _lateness(given: AnyInput, now: Instant) -> Seconds:
    """A simulation is never late, but a Tidelog on an overloaded machine is."""
    if isinstance(given, ScalerReading):
        return now - given.time
    return now - given.time - GRACE_SECONDS if isinstance(given, AlarmReading) else 0


def _turned_unready(pod: Pod) -> bool:
    return pod.status.was_ready and not pod.ready
