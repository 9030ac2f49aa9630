"""Workloads' sizes, decisions and crashes over a time range.

Snapshots do not hold these, so that range of the log is replayed on demand. The result is cached
while a dashboard is open, and extended by later requests.
"""

import asyncio
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import aclosing
from operator import itemgetter
from typing import TypeVar

from msgspec import Struct

from tidelog.services.gateway.views.dashboard.decisions import Told, category_of, describe_event
from tidelog.services.gateway.views.dashboard.problems import workloads_affected
from tidelog.services.gateway.views.kinds.pod import is_ready
from tidelog.services.replay.records import Recorded, entries, events_of
from tidelog.shared.backend.interface import Backend
from tidelog.shared.model.base import Instant, Ref, Resource, Target, Uid
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.release import Release
from tidelog.shared.model.events.agent import ContainerExited
from tidelog.shared.model.events.problems import ProblemEnded, ProblemStarted
from tidelog.shared.model.events.releases import ReleaseEvent
from tidelog.shared.model.fold import fold
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.runtime.snapshots import restore

MAX_COMMITS = 20_000
"""The most commits that one timeline covers."""

_MAX_WINDOWS = 2
_CACHE_SECONDS = 120

Point = tuple[Instant, int, int]
"""The time in epoch seconds, the desired pods, and the ready pods."""
_time = itemgetter(0)
T = TypeVar("T")


class Timeline(Struct, rename="camel"):
    end: int
    """The log's last position."""
    now: str
    since: str
    """Later than requested if that was before the log began, or too many commits ago."""
    until: str
    sizes: dict[str, list[Point]]
    """By NAMESPACE/Kind/name. Changes too close together to draw are left out."""
    decisions: list[Told]
    """The latest decisions, oldest first."""
    crashes: list[Told]
    """One workload's latest, oldest first."""
    activity: list[int]
    """A histogram of decisions over the time range."""


class TimelineWindow:
    """The sizes and decisions from the position of the given world onward."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.first = world.position
        self._sizes: dict[str, list[Point]] = defaultdict(list)
        self._decisions: dict[str, list[tuple[Instant, Told]]] = defaultdict(list)
        """By the name of each workload or stack that they concern, and all under no name."""
        self._crashes: dict[str, list[tuple[Instant, Told]]] = defaultdict(list)
        self._counted: dict[Uid, Ref] = {}
        """The workload of each pod that is ready."""
        self._ready: Counter[Ref] = Counter()
        self._now = 0.0
        self._update_sizes([*world.resources.values()])

    def record(self, entry: Entry) -> None:
        # Services' clocks differ a little, and time on a chart must not go backward.
        self._now = max(self._now, entry.commit.now)
        events = list(events_of(entry))
        for recorded in events:
            self._note_crash(recorded)
        self._update_sizes(fold(self.world, entry))
        for recorded in filter(category_of, events):
            decision = describe_event(self.world, recorded)
            for name in {"", *self._concerned(recorded, decision)}:
                self._decisions[name].append((self._now, decision))

    def decisions(self, name: str, since: Instant, until: Instant) -> list[tuple[Instant, Told]]:
        """The decisions about one workload or stack, or about all if `name` is empty."""
        return _between(self._decisions.get(name, []), since, until)

    def crashes(self, name: str, since: Instant, until: Instant) -> list[Told]:
        return [crash for _, crash in _between(self._crashes.get(name, []), since, until)]

    def sizes(self, name: str, since: Instant, until: Instant, parts: int) -> list[Point]:
        """Downsample: the initial size, then the first and last change in each of `parts`."""
        points = self._sizes.get(name, [])
        first, last = (bisect_right(points, time, key=_time) for time in (since, until))
        kept: dict[tuple[int, bool], Point] = {}
        for point in points[first:last]:
            part = int((point[0] - since) / (until - since) * parts)
            is_later = (part, False) in kept
            kept[part, is_later] = point
        if not first:
            return list(kept.values())
        _, desired, ready = points[first - 1]
        return [(since, desired, ready), *kept.values()]

    @property
    def workloads(self) -> list[str]:
        return [*self._sizes]

    def _note_crash(self, recorded: Recorded) -> None:
        """A container that exits badly because its pod is being stopped has not crashed."""
        world, event = self.world, recorded.event
        if isinstance(event, ContainerExited) and event.is_warning:
            pod = world.get(Pod, event.resource.uid)
            if pod and pod.owner and not pod.stop and (group := world.get(Workload, pod.owner.uid)):
                crash = describe_event(world, recorded)
                self._crashes[_name(world.top_level(group).ref)].append((self._now, crash))

    def _concerned(self, recorded: Recorded, decision: Told) -> Iterator[str]:
        event = recorded.event
        if decision.workload:
            yield _name(decision.workload)
        if isinstance(event, ProblemStarted | ProblemEnded):
            yield from map(_name, workloads_affected(self.world, event.resource))
        if isinstance(event, ReleaseEvent):
            yield _name(event.stack)
            if release := self.world.get(Release, event.resource.uid):
                yield from (f"{release.namespace}/{each.resource}" for each in release.spec.changes)

    def _update_sizes(self, changed: list[Resource]) -> None:
        world = self.world
        touched = {each.ref for each in changed if isinstance(each, Workload) and not each.owner}
        for uid in set(self._pods_affected(changed)):
            pod = world.get(Pod, uid)
            group = pod and pod.owner and world.get(Workload, pod.owner.uid)
            if before := self._counted.pop(uid, None):
                self._ready[before] -= 1
                touched.add(before)
            if pod and group and pod.active and is_ready(world, pod):
                top = self._counted[uid] = world.top_level(group).ref
                self._ready[top] += 1
                touched.add(top)
        for ref in touched:
            # Look it up by name, since it may have been deleted and created again.
            workload = world.find(Workload, ref.namespace, Target(ref.kind, ref.name))
            size = (workload.size.desired, self._ready[workload.ref]) if workload else (0, 0)
            points = self._sizes[_name(ref)]
            if not points or points[-1][1:] != size:
                points.append((self._now, *size))

    def _pods_affected(self, changed: list[Resource]) -> Iterator[Uid]:
        world = self.world
        for each in changed:
            if isinstance(each, Pod):
                yield each.uid
            elif isinstance(each, Host):
                yield from (pod.uid for pod in world.pods_on(each.name))
            elif each.owner != world.resources.get(each.uid, each).owner:
                yield from (pod.uid for pod in world.children(Pod, each.uid))


def _between(
    timed: list[tuple[Instant, T]], since: Instant, until: Instant
) -> list[tuple[Instant, T]]:
    return timed[bisect_left(timed, since, key=_time) : bisect_right(timed, until, key=_time)]


def _name(ref: Ref) -> str:
    return f"{ref.namespace}/{ref}"


class TimelineCache:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._windows: list[TimelineWindow] = []
        self._lock = asyncio.Lock()
        self._expiry: asyncio.TimerHandle | None = None

    async def covering(self, first: int, last: int) -> TimelineWindow:
        async with self._lock:
            if self._expiry:
                self._expiry.cancel()
            self._expiry = asyncio.get_running_loop().call_later(
                _CACHE_SECONDS, self._windows.clear
            )
            # Don't reuse a very old window, or it would grow as long as a dashboard stays open.
            near = (s for s in self._windows if first - 2 * MAX_COMMITS <= s.first <= first)
            window = max(near, key=lambda each: each.world.position, default=None)
            if window is None:
                await restore(self._backend, world := World(), up_to=first)
                window = TimelineWindow(world)
            others = [each for each in self._windows if each is not window]
            self._windows[:] = [*others, window][-_MAX_WINDOWS:]
            async with aclosing(entries(self._backend.log, window.world.position, last)) as rest:
                async for entry in rest:
                    window.record(entry)
            return window
