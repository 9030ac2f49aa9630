"""Which workloads a request can scale up from zero, and whether to wait for them. No I/O."""

from collections.abc import Iterator

from tidelog.shared.model.network.service import Service
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.scale_to_zero import can_wake, selects


def wakeable_workloads(world: World, service: Service) -> Iterator[tuple[Scaler, Workload]]:
    """The workloads behind a Service that a request can wake, each with its autoscaler."""
    for scaler in world.all(Scaler):
        if scaler.namespace == service.namespace:
            target = world.find(Workload, scaler.namespace, scaler.spec.target)
            if target and can_wake(scaler, target) and selects(world, service, target):
                yield scaler, target


def may_become_ready(world: World, target: Workload) -> bool:
    """False if all of its pods are stuck: crashing, unable to start, or unschedulable."""
    pods = [pod for pod in world.pods_of(target) if pod.active]
    stuck = (
        not pod.ready
        and (pod.unplaced or any(each.waiting for each in pod.status.containers.values()))
        for pod in pods
    )
    return not pods or not all(stuck)
