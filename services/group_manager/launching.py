"""Creating a group's pods: their names, and the hosts that they start on."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from tidelog.services.group_manager.group_state import GroupState
from tidelog.services.group_manager.placement import Placement, Placer, earlier_hosts
from tidelog.services.group_manager.pod_lifecycle import MAX_PODS_PER_COMMIT, record_placement
from tidelog.services.group_manager.slow_start import SlowStart
from tidelog.shared.model.base import Cause, Ref, derive_uid, name_suffix
from tidelog.shared.model.compute.pod import Source
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.groups import PodCreated

_HELD_BY_SLOW_START = Placement(unplaced="the pods before it have yet to show that they can run")


class Launcher:
    """Launches the pods of one decision."""

    def __init__(self, state: GroupState) -> None:
        self._state = state
        self._serial = state.group.launched

    @cached_property
    def placer(self) -> Placer:
        state, group = self._state, self._state.group
        return Placer(state.world, state.members, group.spec.zones, namespace=group.namespace)

    @cached_property
    def slow_start(self) -> SlowStart:
        return SlowStart(self._state)

    def scale_out(self) -> list[AnyEvent]:
        """Create the missing pods. Those that fit on no host are Pending, and skip slow start."""
        state = self._state
        if state.template is None or not state.allows("Launch"):
            return []
        events: list[AnyEvent] = []
        placed = 0
        for _ in range(min(state.shortfall, MAX_PODS_PER_COMMIT)):
            created = self.launch(
                state.group.last_change_cause, pinned_host=next(self._free_homes, None)
            )
            if created.host:
                placed += 1
                if placed > self.slow_start.allowance:
                    break
            events.append(created)
        return events

    def place_pending(self) -> list[AnyEvent]:
        """Find hosts for the pods that have none, as far as slow start allows."""
        pending = [pod for pod in self._state.members if pod.host is None]
        events: list[AnyEvent] = []
        placed = 0
        for pod in pending:
            if placed < self.slow_start.allowance:
                placement = self.placer.place(pod.template.spec, pod.pinned_host)
                if placement.host:
                    placed += 1
            else:
                placement = self.placer.find(pod.template.spec, pod.pinned_host)
                if placement.host:
                    placement = _HELD_BY_SLOW_START
            events += record_placement(pod, placement)
        return events[:MAX_PODS_PER_COMMIT]

    def launch(
        self,
        cause: Cause,
        pinned_host: str | None = None,
        replaces: Ref | None = None,
        failures: int = 0,
    ) -> PodCreated:
        group, source, template = self._state.group, self._state.source, self._state.template
        assert source
        assert template
        self._serial += 1
        uid = derive_uid(group.uid, self._serial)
        name = f"{group.name[:57].lower().replace('_', '-')}-{name_suffix(uid, 5)}"
        placement = self.placer.place(template.spec, pinned_host)
        return PodCreated(
            Source(source.ref, source.generation, self._state.version),
            self._serial,
            host=placement.host,
            zone=placement.zone,
            pinned_host=pinned_host,
            unplaced=placement.unplaced,
            replaces=replaces,
            failures=failures,
            image=Source.of(self._state.image),
            resource=Ref("Pod", group.namespace, name, uid),
            owner=group.ref,
            cause=cause,
        )

    @cached_property
    def _free_homes(self) -> Iterator[str]:
        """Hosts that have this workload's hostPath data, but no pod of this group yet."""
        state, world = self._state, self._state.world
        if state.template is None or not state.template.spec.writes_to_host:
            return iter(())
        top = world.top_level(state.group)
        taken = Counter(pod.host or pod.pinned_host or "" for pod in state.members)
        earlier = earlier_hosts(world, top.namespace, top.name, state.template.spec)
        with_data = Counter(top.data_hosts) | Counter(earlier)
        free = (name for name in (with_data - taken).elements() if world.host(name))
        # In a rolling update, prefer the hosts on which the older ReplicaSets' pods run.
        older = (pod for pod in world.pods_of(top) if pod.active and pod.owner != state.group.ref)
        in_use = {pod.host for pod in older}
        return iter(sorted(free, key=lambda pinned_host: pinned_host not in in_use))
