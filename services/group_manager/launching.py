"""Making pods, slowly at first, so that a broken template does not launch hundreds."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from tidelog.services.group_manager.group_pods import Roster
from tidelog.services.group_manager.placement import Placement, Placer
from tidelog.services.group_manager.pods import BURST, record_placement
from tidelog.shared.model.base import Cause, Instant, Ref, derive_uid, name_suffix
from tidelog.shared.model.compute.pod import Pod, Source
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.groups import PodCreated

FIRST_WAVE = 8
PROOF_SECONDS = 1
PROOF_SECONDS_AFTER_A_CRASH = 10
_WAITS_ITS_TURN = Placement(unplaced="the pods before it have yet to show that they can run")


def proven_at(pod: Pod, now: Instant) -> Instant | None:
    """When it will have run long enough to vouch for its template, if it keeps running."""
    containers = (pod.status.containers.get(c.name) for c in pod.template.spec.containers)
    if pod.started is None or not all(status and status.running for status in containers):
        return None
    proof = PROOF_SECONDS_AFTER_A_CRASH if pod.failing else PROOF_SECONDS
    return pod.wait_ends(pod.started, proof, now)


class Launcher:
    """Launches the pods of one decision."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._serial = roster.group.launched

    @cached_property
    def placer(self) -> Placer:
        return Placer(self._roster.world, self._roster.members, self._roster.group.spec.zones)

    @cached_property
    def unproven(self) -> list[Pod]:
        now = self._roster.now
        return [pod for pod in self._alike if (time := proven_at(pod, now)) is None or time > now]

    @cached_property
    def allowance(self) -> int:
        """Each proven pod lets one more be tried, so a sound template's waves double."""
        proven = len(self._alike) - len(self.unproven)
        return max(FIRST_WAVE, proven) - len(self.unproven)

    def grow(self) -> list[AnyEvent]:
        """A pod that no host can take launches nothing, so it is recorded at once, to wait."""
        roster, events, allowance = self._roster, list[AnyEvent](), None
        if roster.template is None or not roster.allows("Launch"):
            return events
        for _ in range(min(roster.shortfall, BURST)):
            created = self.launch(roster.group.upset_by, home=next(self._free_homes, None))
            if created.host:
                allowance = (self.allowance if allowance is None else allowance) - 1
                if allowance < 0:
                    break
            events.append(created)
        return events

    def place_waiting(self) -> list[AnyEvent]:
        events: list[AnyEvent] = []
        waiting = [pod for pod in self._roster.members if pod.host is None]
        allowance = self.allowance if waiting else 0
        for pod in waiting:
            if allowance > 0:
                placement = self.placer.place(pod.template.spec, pod.home)
                allowance -= placement.host is not None
            else:
                placement = self.placer.find(pod.template.spec, pod.home)
                placement = _WAITS_ITS_TURN if placement.host else placement
            events += record_placement(pod, placement)
        return events[:BURST]

    def launch(
        self, cause: Cause, home: str | None = None, replaces: Ref | None = None, failures: int = 0
    ) -> PodCreated:
        group, source, template = self._roster.group, self._roster.source, self._roster.template
        assert source
        assert template
        self._serial += 1
        uid = derive_uid(group.uid, self._serial)
        name = f"{group.name[:57].lower().replace('_', '-')}-{name_suffix(uid, 5)}"
        placement = self.placer.place(template.spec, home)
        return PodCreated(
            Source(source.ref, source.generation),
            self._serial,
            host=placement.host,
            zone=placement.zone,
            home=home,
            unplaced=placement.unplaced,
            replaces=replaces,
            failures=failures,
            image=Source.of(self._roster.image),
            resource=Ref("Pod", group.namespace, name, uid),
            owner=group.ref,
            cause=cause,
        )

    @cached_property
    def _alike(self) -> list[Pod]:
        """The launched pods of today's template. Those of another say nothing about it."""
        template = self._roster.template
        return [pod for pod in self._roster.members if pod.host and pod.template == template]

    @cached_property
    def _free_homes(self) -> Iterator[str]:
        """The hosts that hold this workload's data, and have no pod of this group to use it."""
        roster, world = self._roster, self._roster.world
        if roster.template is None or not roster.template.spec.writes_to_host:
            return iter(())
        top = world.top(roster.group)
        taken = Counter(pod.host or pod.home or "" for pod in roster.members)
        free = (home for home in (Counter(top.homes) - taken).elements() if world.host(home))
        # In a rolling update, the data in use is where the older sets' pods are.
        older = (pod for pod in world.pods_of(top) if pod.active and pod.owner != roster.group.ref)
        in_use = {pod.host for pod in older}
        return iter(sorted(free, key=lambda home: home not in in_use))
