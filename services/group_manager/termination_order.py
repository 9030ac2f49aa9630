"""Which pods are stopped first on scale-in: a ReplicaSet's order, or AWS's termination policies."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from functools import cmp_to_key

from tidelog.services.group_manager.group_state import GroupState
from tidelog.shared.model.base import Instant, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.workloads.group import TerminationPolicy

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


def termination_order(state: GroupState) -> Iterator[Pod]:
    """The pods that are not protected from scale-in, in the order in which to stop them."""
    pods = [pod for pod in state.members if not pod.protected]
    least_busy = state.world.top_level(state.group).least_busy
    if state.group.spec.termination_policies:
        tie_break = _tie_breaker(least_busy)
        return _by_zone(state, sorted(pods, key=lambda p: (_by_policies(state, p), tie_break(p))))
    workload_pods = state.world.pods_of(state.world.top_level(state.group))
    on_host = Counter(pod.host for pod in workload_pods if pod.active)
    return iter(replica_set_order(pods, on_host, state.now, least_busy))


def _tie_breaker(least_busy: Sequence[Uid]) -> Callable[[Pod], tuple[int, Uid]]:
    """Where Kubernetes or AWS would choose at random, stop the less busy pod."""
    ranks = {uid: rank for rank, uid in enumerate(least_busy)}
    return lambda pod: (ranks.get(pod.uid, -1), pod.uid)


def replica_set_order(
    pods: list[Pod], on_host: Counter[str | None], now: Instant, least_busy: Sequence[Uid] = ()
) -> list[Pod]:
    """Kubernetes' order. The first rule that tells two pods apart decides."""
    tie_break = _tie_breaker(least_busy)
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
        """As in Kubernetes, ages are compared on a log2 scale, so similar ages tie."""
        if a_time is None or b_time is None or a_time == b_time:
            return 0
        return _compare(
            (_log2_age(now - a_time), tie_break(a)), (_log2_age(now - b_time), tie_break(b))
        )

    def compare(a: Pod, b: Pod) -> int:
        return (
            _compare(ranks[a.uid], ranks[b.uid])
            or younger(a, a.status.ready_since, b, b.status.ready_since)
            or _most_restarts(b) - _most_restarts(a)
            or younger(a, a.created, b, b.created)
            or (_compare(tie_break(a), tie_break(b)) if least_busy else 0)
        )

    return sorted(pods, key=cmp_to_key(compare))


def _compare(a: tuple[object, ...], b: tuple[object, ...]) -> int:
    return (a > b) - (a < b)


def _log2_age(age: float) -> int:
    return int(math.log2(max(age * 1e9, 1)))


def _most_restarts(pod: Pod) -> int:
    return max((container.restarts for container in pod.status.containers.values()), default=0)


def _deletion_cost(pod: Pod) -> int:
    try:
        return int(pod.annotations.get(DELETION_COST, 0))
    except ValueError:
        return 0


def _by_policies(state: GroupState, pod: Pod) -> list[object]:
    """A sort key: AWS's termination policies in the order given, and then Default."""
    current = state.source is not None and pod.template == state.template
    source = pod.source and state.world.resources.get(pod.source.ref.uid)
    configuration = (
        current,
        source.created if source else 0,
        (pod.source.version or pod.source.generation) if pod.source else 0,
    )
    to_next_hour = (pod.created - state.now) % 3600
    keys: dict[TerminationPolicy, object] = {
        "OldestInstance": pod.created,
        "NewestInstance": -pod.created,
        "OldestLaunchConfiguration": configuration,
        "OldestLaunchTemplate": configuration,
        "ClosestToNextInstanceHour": to_next_hour,
        # These two rank all pods alike. Default's keys are always added at the end.
        "AllocationStrategy": 0,
        "Default": 0,
    }
    named = (keys[policy] for policy in state.group.spec.termination_policies)
    # During a refresh, the newest configuration may be the one that does not work.
    serves = state.group.refresh is None or pod.ready
    return [serves, *named, configuration, to_next_hour]


def _by_zone(state: GroupState, ranked: list[Pod]) -> Iterator[Pod]:
    """First pending and exited pods, then those in unlisted zones, then from the fullest zone."""
    sizes = Counter(pod.zone for pod in state.members)
    queues: dict[str | None, deque[tuple[int, Pod]]] = {}
    for rank, pod in enumerate(ranked):
        if pod.host is None or pod.finished:
            sizes[pod.zone] -= 1
            yield pod
        else:
            queues.setdefault(pod.zone, deque()).append((rank, pod))
    listed: Sequence[str | None] = state.group.spec.zones or [None]
    while queues:
        zone = min(queues, key=lambda zone: (zone in listed, -sizes[zone], queues[zone][0][0]))
        yield queues[zone].popleft()[1]
        sizes[zone] -= 1
        if not queues[zone]:
            del queues[zone]
