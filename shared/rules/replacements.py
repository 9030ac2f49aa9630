"""Bridging the gap while a pod stops before its successor starts. No I/O."""

from collections.abc import Iterable, Iterator

from tidelog.shared.model.base import Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.kinds import WORKLOAD_KINDS
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.one_writer import must_be_disconnected, stops_before_it_starts
from tidelog.shared.rules.service_selection import selects


def workloads_with_gaps(world: World, service: Service) -> Iterator[Workload]:
    """The workloads behind a Service that stop a pod before they start its successor."""
    for kind in WORKLOAD_KINDS:
        for workload in world.ownerless(Workload, kind, service.namespace):
            if stops_before_it_starts(world, workload) and selects(world, service, workload):
                yield workload


def awaits_successor(world: World, service: Service) -> bool:
    """Whether a pod is on its way. If one is crashing, unready or lost, waiting would not help."""
    for workload in workloads_with_gaps(world, service):
        pods = world.pods_of(workload)
        coming = [pod for pod in pods if pod.active] or pods
        hosts = (
            world.host(pod.host or "") for pod in coming if pod.stop or pod.launching or pod.ready
        )
        if workload.size.desired and (not pods or any(host and not host.lost for host in hosts)):
            return True
    return False


def to_disconnect(world: World, attached: Iterable[Uid]) -> tuple[Uid, ...]:
    pods = (world.get(Pod, uid) for uid in attached)
    return tuple(sorted(pod.uid for pod in pods if pod and must_be_disconnected(world, pod)))
