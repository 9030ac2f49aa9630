"""Whether a request that finds no pod is worth holding, and whom it wakes. No I/O."""

from collections.abc import Iterator

from tidelog.shared.model.network.service import Service
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.scale_to_zero import can_wake, selects


def sleepers(world: World, service: Service) -> Iterator[tuple[Scaler, Workload]]:
    """The workloads behind a Service that a request can wake, each with its autoscaler."""
    for scaler in world.all(Scaler):
        if scaler.namespace == service.namespace:
            target = world.find(Workload, scaler.namespace, scaler.spec.target)
            if target and can_wake(scaler, target) and selects(world, service, target):
                yield scaler, target


def may_come_up(world: World, target: Workload) -> bool:
    """Not if every pod that it has has crashed, or has no host to run on."""
    pods = [pod for pod in world.pods_of(target) if pod.active]
    stuck = (
        not pod.ready
        and (pod.unplaced or any(each.waiting for each in pod.status.containers.values()))
        for pod in pods
    )
    return not pods or not all(stuck)
