"""Sizes and decisions over a stretch of time.

No snapshot holds these. They come from folding that stretch of the log once more, which is done
only while somebody is looking, and carried on from where the last look left off.
"""

import asyncio
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import aclosing
from operator import itemgetter

from msgspec import Struct

from tidelog.services.gateway.views.dashboard.decisions import Told, sort_of, tell
from tidelog.services.gateway.views.kinds.pod import is_ready
from tidelog.services.replay.records import entries, events_of
from tidelog.shared.backend.interface import Backend
from tidelog.shared.model.base import Instant, Ref, Resource, Target, Uid
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.fold import fold
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.runtime.snapshots import restore

MOST_COMMITS = 20_000
"""That one timeline covers."""

_STRETCHES_KEPT = 2
_KEPT_SECONDS = 120

Point = tuple[Instant, int, int]
"""From this time, in epoch seconds: the desired pods, and the ready ones."""
_time = itemgetter(0)


class Timeline(Struct, rename="camel"):
    end: int
    """The log's last position."""
    now: str
    since: str
    """Later than was asked, if that was before the log began, or too many commits ago."""
    until: str
    sizes: dict[str, list[Point]]
    """By NAMESPACE/Kind/name. Changes that are too close to be drawn apart are left out."""
    decisions: list[Told]
    """The latest, oldest first."""
    activity: list[int]
    """How many decisions there were in each equal part of the time."""


class Stretch:
    """What has happened since the position of the world that it is given."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.first = world.position
        self._sizes: dict[str, list[Point]] = defaultdict(list)
        self._decisions: list[tuple[Instant, Told]] = []
        self._counted: dict[Uid, Ref] = {}
        """The workload of each pod that is ready."""
        self._ready: Counter[Ref] = Counter()
        self._now = 0.0
        self._count([*world.resources.values()])

    def take(self, entry: Entry) -> None:
        # Writers' clocks differ a little, and a line must not run backward.
        self._now = max(self._now, entry.commit.now)
        self._count(fold(self.world, entry))
        decisions = filter(sort_of, events_of(entry))
        self._decisions += ((self._now, tell(self.world, each)) for each in decisions)

    def decisions(self, name: str, since: Instant, until: Instant) -> list[tuple[Instant, Told]]:
        """Those of one workload or, with no name, all."""
        every = self._decisions
        found = every[bisect_left(every, since, key=_time) : bisect_right(every, until, key=_time)]
        if not name:
            return found
        return [
            (time, told) for time, told in found if told.workload and _name(told.workload) == name
        ]

    def sizes(self, name: str, since: Instant, until: Instant, parts: int) -> list[Point]:
        """The size at the start, and the first and last change in each part of the time."""
        points = self._sizes.get(name, [])
        first, last = (bisect_right(points, time, key=_time) for time in (since, until))
        kept: dict[tuple[int, bool], Point] = {}
        for point in points[first:last]:
            part = int((point[0] - since) / (until - since) * parts)
            kept[part, (part, False) in kept] = point
        return [*([(since, *points[first - 1][1:])] if first else []), *kept.values()]

    @property
    def workloads(self) -> list[str]:
        return [*self._sizes]

    def _count(self, changed: list[Resource]) -> None:
        world, touched = (
            self.world,
            {each.ref for each in changed if isinstance(each, Workload) and not each.owner},
        )
        for uid in set(self._pods_affected(changed)):
            pod = world.get(Pod, uid)
            group = pod and pod.owner and world.get(Workload, pod.owner.uid)
            if before := self._counted.pop(uid, None):
                self._ready[before] -= 1
                touched.add(before)
            if pod and group and pod.active and is_ready(world, pod):
                top = self._counted[uid] = world.top(group).ref
                self._ready[top] += 1
                touched.add(top)
        for ref in touched:
            # By its name, since a namesake may have taken its place.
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


def _name(ref: Ref) -> str:
    return f"{ref.namespace}/{ref}"


class Stretches:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._kept: list[Stretch] = []
        self._turn = asyncio.Lock()
        self._forgetting: asyncio.TimerHandle | None = None

    async def covering(self, first: int, last: int) -> Stretch:
        async with self._turn:
            if self._forgetting:
                self._forgetting.cancel()
            self._forgetting = asyncio.get_running_loop().call_later(
                _KEPT_SECONDS, self._kept.clear
            )
            # One that began long before would grow for as long as a screen on a wall shows it.
            near = (s for s in self._kept if first - 2 * MOST_COMMITS <= s.first <= first)
            stretch = max(near, key=lambda each: each.world.position, default=None)
            if stretch is None:
                await restore(self._backend, world := World(), up_to=first)
                stretch = Stretch(world)
            others = [each for each in self._kept if each is not stretch]
            self._kept[:] = [*others, stretch][-_STRETCHES_KEPT:]
            async with aclosing(entries(self._backend.log, stretch.world.position, last)) as rest:
                async for entry in rest:
                    stretch.take(entry)
            return stretch
