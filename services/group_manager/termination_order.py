"""Which pods to stop first."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from functools import cmp_to_key

from tidelog.services.group_manager.group_pods import Roster
from tidelog.shared.model.base import Instant, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.workloads.group import TerminationPolicy

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


def victims(roster: Roster) -> Iterator[Pod]:
    """The members that may be stopped, the first to go first."""
    pods = [pod for pod in roster.members if not pod.protected]
    idlest = roster.world.top(roster.group).least_busy
    if roster.group.spec.termination_policies:
        lot = _lots(idlest)
        return _by_zone(roster, sorted(pods, key=lambda p: (_by_policies(roster, p), lot(p))))
    family = roster.world.pods_of(roster.world.top(roster.group))
    on_host = Counter(pod.host for pod in family if pod.active)
    return iter(replica_set_order(pods, on_host, roster.now, idlest))


def _lots(idlest: Sequence[Uid]) -> Callable[[Pod], tuple[int, Uid]]:
    """Where upstream leaves the choice to chance, the idler pod goes."""
    places = {uid: place for place, uid in enumerate(idlest)}
    return lambda pod: (places.get(pod.uid, -1), pod.uid)


def replica_set_order(
    pods: list[Pod], on_host: Counter[str | None], now: Instant, idlest: Sequence[Uid] = ()
) -> list[Pod]:
    """Kubernetes' order. The first rule that tells two pods apart decides."""
    lot = _lots(idlest)
    ranks = {
        pod.uid: (
            pod.host is not None,
            pod.status.phase != "Pending",
            pod.ready,
            _deletion_cost(pod),
            -on_host[pod.host],
        )
        for pod in pods
    }

    def younger(a: Pod, a_time: Instant | None, b: Pod, b_time: Instant | None) -> int:
        """Ages count by their power of two. Within one, lots are drawn."""
        if a_time is None or b_time is None or a_time == b_time:
            return 0
        return _compare((_magnitude(now - a_time), lot(a)), (_magnitude(now - b_time), lot(b)))

    def compare(a: Pod, b: Pod) -> int:
        return (
            _compare(ranks[a.uid], ranks[b.uid])
            or younger(a, a.status.ready_since, b, b.status.ready_since)
            or _most_restarts(b) - _most_restarts(a)
            or younger(a, a.created, b, b.created)
            or (_compare(lot(a), lot(b)) if idlest else 0)
        )

    return sorted(pods, key=cmp_to_key(compare))


def _compare(a: tuple[object, ...], b: tuple[object, ...]) -> int:
    return (a > b) - (a < b)


def _magnitude(age: float) -> int:
    return int(math.log2(max(age * 1e9, 1)))


def _most_restarts(pod: Pod) -> int:
    return max((container.restarts for container in pod.status.containers.values()), default=0)


def _deletion_cost(pod: Pod) -> int:
    try:
        return int(pod.annotations.get(DELETION_COST, 0))
    except ValueError:
        return 0


def _by_policies(roster: Roster, pod: Pod) -> list[object]:
    """AWS's termination policies in the order given, with Default last."""
    current = roster.source is not None and pod.template == roster.template
    source = pod.source and roster.world.resources.get(pod.source.ref.uid)
    configuration = (
        current,
        source.created if source else 0,
        pod.source.generation if pod.source else 0,
    )
    to_next_hour = (pod.created - roster.now) % 3600
    keys: dict[TerminationPolicy, object] = {
        "OldestInstance": pod.created,
        "NewestInstance": -pod.created,
        "OldestLaunchConfiguration": configuration,
        "OldestLaunchTemplate": configuration,
        "ClosestToNextInstanceHour": to_next_hour,
    }
    named = (keys[policy] for policy in roster.group.spec.termination_policies if policy in keys)
    return [*named, configuration, to_next_hour]


def _by_zone(roster: Roster, ranked: list[Pod]) -> Iterator[Pod]:
    """Pods that do no work, then those of dropped zones, then always one of the fullest zone."""
    sizes = Counter(pod.zone for pod in roster.members)
    queues: dict[str | None, deque[tuple[int, Pod]]] = {}
    for rank, pod in enumerate(ranked):
        if pod.host is None or pod.finished:
            sizes[pod.zone] -= 1
            yield pod
        else:
            queues.setdefault(pod.zone, deque()).append((rank, pod))
    listed: Callable[[str | None], bool] = (roster.group.spec.zones or (None,)).__contains__
    while queues:
        zone = min(queues, key=lambda zone: (listed(zone), -sizes[zone], queues[zone][0][0]))
        yield queues[zone].popleft()[1]
        sizes[zone] -= 1
        if not queues[zone]:
            del queues[zone]
