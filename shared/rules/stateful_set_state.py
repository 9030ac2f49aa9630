"""A StatefulSet's pods by ordinal, as its controllers and its views read them."""

from tidelog.shared.model.base import Instant
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.workloads.stateful_set import StatefulSet, revision_hash
from tidelog.shared.model.world import World


class StatefulSetState:
    def __init__(self, world: World, stateful_set: StatefulSet, now: Instant) -> None:
        self.world, self.stateful_set, self.now = world, stateful_set, now
        found = ((stateful_set.ordinal_in(p.name), p) for p in world.pods_of(stateful_set))
        by_ordinal = {ordinal: pod for ordinal, pod in found if ordinal is not None}
        self.pods = dict(sorted(by_ordinal.items()))
        """Lowest ordinal first. A pod keeps its ordinal while it is stopping."""
        self.unavailable = [n for n in stateful_set.ordinals if not self._is_available(n)]
        """The ordinals that should have an available pod, and do not."""
        self.outdated = [
            ordinal
            for ordinal, pod in self.pods.items()
            if ordinal in stateful_set.ordinals
            and stateful_set.revision_for(ordinal) is stateful_set.latest
            and revision_hash(pod) != stateful_set.latest.hash
        ]
        """The ordinals that the update has yet to reach. The partition's are not among them."""

    @property
    def surplus(self) -> list[Pod]:
        """Highest ordinal first."""
        wanted = self.stateful_set.ordinals
        return [pod for ordinal, pod in reversed(self.pods.items()) if ordinal not in wanted]

    @property
    def is_steady(self) -> bool:
        """Whether it has exactly the pods that it should, all of them available."""
        return not self.unavailable and not self.surplus

    @property
    def available_times(self) -> list[Instant | None]:
        wait = self.stateful_set.spec.min_ready_seconds
        return [pod.available_from(wait, self.now) for pod in self.pods.values()]

    def _is_available(self, ordinal: int) -> bool:
        pod = self.pods.get(ordinal)
        host = self.world.host(pod.host) if pod and pod.host else None
        if pod is None or host is None or host.lost:
            return False
        since = pod.available_from(self.stateful_set.spec.min_ready_seconds, self.now)
        return since is not None and since <= self.now
