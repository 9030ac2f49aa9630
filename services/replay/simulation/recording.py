"""What the log says of a stretch of time: what was asked of Tidelog, and how its pods behaved."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from tidelog.services.metrics.storage.windows import GRACE_SECONDS
from tidelog.services.replay.simulation.demand import Name
from tidelog.services.replay.simulation.ledger import Ledger
from tidelog.services.replay.simulation.recorded_latency import LATE_SECONDS, Tempo
from tidelog.services.replay.virtual.fake_host import Fate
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


class Cue(NamedTuple):
    """An input that came from outside, and so would have come all the same."""

    time: Instant
    input: AnyInput


class Shift(NamedTuple):
    time: Instant
    pod: str
    is_serving: bool
    is_wanted: bool
    """Whether its workload was meant to have any pod then."""


@dataclass
class _Life:
    workload: Name
    created: Instant
    started: Instant | None = None
    ready: Instant | None = None
    stopping: Seconds | None = None
    is_serving: bool = False
    is_troubled: bool = False


class Recording:
    def __init__(self, world: World, entries: Iterable[Entry], after: int, start: Instant) -> None:
        """The commits up to the position `after` only lead up to the start."""
        self.world = world
        self.lead_in: list[Entry] = []
        self.cues: list[Cue] = []
        self.specs: dict[tuple[Uid, int], Resource] = {}
        """Every generation of all but pods, the oldest first."""
        self.owners: dict[str, Name] = {}
        self.examples: dict[Name, Pod] = {}
        self.shifts: list[Shift] = []
        self.restarts: list[tuple[Instant, str]] = []
        self.troubles = Counter[str]()
        self.tempo = Tempo()
        self._changed: dict[Uid, Instant] = {}
        self._lives: dict[Uid, _Life] = {}
        self._note(list(world.resources.values()), 0)
        ledger = None
        for entry in entries:
            if entry.position <= after:
                self.lead_in.append(entry)
                self._note(fold(world, entry), entry.commit.now)
                self.troubles.clear()
                continue
            ledger = ledger or Ledger(world, start)
            changed = fold(world, entry)
            ledger.record(entry, changed)
            self._note(changed, entry.commit.now)
            self._note_commit(entry)
        self.ledger = ledger or Ledger(world, start)
        starts, stops = defaultdict(list), defaultdict(list)
        for life in self._lives.values():
            if life.ready is not None:
                starts[life.workload].append(max(0, life.ready - life.created))
            if life.stopping is not None:
                stops[life.workload].append(life.stopping)
        self.start_ups = {name: median(times) for name, times in starts.items()}
        self._stops = {name: median(times) for name, times in stops.items()}

    def fate(self, workload: Name | None, pod: Pod, now: Instant) -> Fate:
        """As its double really fared, if it has one, and otherwise as its workload's pods do."""
        usual = Fate() if workload is None else self._usual_fate(workload)
        life = self._lives.get(pod.uid)
        if life is None or abs(life.created - pod.created) > _SAME_LAUNCH_SECONDS:
            return usual
        ready = now + usual.starts_after if life.ready is None else max(now, life.ready)
        started = min(ready, max(now, life.started or ready))
        return Fate(
            starts_after=started - now,
            ready_after=ready - started,
            gets_ready=life.ready is not None or not life.is_troubled,
            stops_after=usual.stops_after if life.stopping is None else life.stopping,
        )

    def _usual_fate(self, workload: Name) -> Fate:
        return Fate(
            starts_after=self.start_ups.get(workload, UNKNOWN_START_SECONDS),
            stops_after=self._stops.get(workload, Fate.stops_after),
        )

    def _note_commit(self, entry: Entry) -> None:
        commit = entry.commit
        self.tempo.note(commit)
        if isinstance(commit.input, Command | HostReport | TakeOver | Wake | AnalysisReading):
            self.cues.append(Cue(commit.now, commit.input))
        # A new autoscaler or alarm is read at once, and not on the beat.
        watcher = self.world.resources.get(getattr(commit.input, "uid", ""))
        if watcher and commit.now > self._changed.get(watcher.uid, 0) + _FIRST_READING_SECONDS:
            self.troubles["decision"] += _lateness(commit.input, commit.now) > LATE_SECONDS
        for event in commit.events:
            if isinstance(event, TookOver) and event.epoch > 1:
                self.restarts.append((commit.now, event.resource.name))
            self.troubles["host"] += isinstance(event, HostLost)

    def _note(self, changed: list[Resource], now: Instant) -> None:
        for resource in changed:
            if isinstance(resource, Pod):
                self._note_pod(resource, now)
            elif (resource.uid, resource.generation) not in self.specs:
                self.specs[resource.uid, resource.generation] = resource
                self._changed[resource.uid] = now

    def _note_pod(self, last_seen: Pod, now: Instant) -> None:
        pod, life = self.world.get(Pod, last_seen.uid), self._lives.get(last_seen.uid)
        if life is None:
            if not (pod and (workload := Name.behind(self.world, pod))):
                return
            life = self._lives[pod.uid] = _Life(workload, pod.created)
            self.owners[pod.name], self.examples[workload] = workload, pod
        is_serving = bool(pod and pod.ready and pod.active)
        if is_serving != life.is_serving:
            life.is_serving = is_serving
            owner = life.workload.find(self.world)
            is_wanted = bool(owner and owner.size.desired)
            self.shifts.append(Shift(now, last_seen.name, is_serving, is_wanted))
        if pod is None or pod.status.stopped:
            if last_seen.stop and life.stopping is None:
                life.stopping = now - last_seen.stop.asked
        elif pod.stop is None and (pod.failing or pod.finished or _has_lapsed(pod)):
            self.troubles["pod"] += bool(now) and not life.is_troubled
            life.is_troubled = True
        elif life.ready is None and not pod.restarts:
            life.started, life.ready = pod.started, pod.status.ready_since


def _lateness(given: AnyInput, now: Instant) -> Seconds:
    """A simulation is never late, but a Tidelog on an overloaded machine is."""
    if isinstance(given, ScalerReading):
        return now - given.time
    return now - given.time - GRACE_SECONDS if isinstance(given, AlarmReading) else 0


def _has_lapsed(pod: Pod) -> bool:
    return pod.status.was_ready and not pod.ready
