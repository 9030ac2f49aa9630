"""Scale to zero: which workloads may, and which Services wake them.

The policy service, the metrics service and the router share these rules.
"""

from collections.abc import Iterator

from tidelog.shared.model.network.service import Service
from tidelog.shared.model.scaling.autoscaler import Autoscaler, Scaler
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.workloads.group import Group, Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.service_selection import selects


def bounds_of(scaler: Scaler, target: Workload) -> tuple[int, int | None]:
    """An autoscaler's minimum and maximum. The minimum is 0 only if a bound says so explicitly."""
    if isinstance(scaler, Autoscaler):
        return max(scaler.bounds.minimum, target.size.minimum), scaler.bounds.maximum
    assert isinstance(scaler, Policy)
    default_minimum = 1 if target.size.maximum is None else 0
    lowest = default_minimum if scaler.spec.min_replicas is None else scaler.spec.min_replicas
    return max(lowest, target.size.minimum), scaler.spec.max_replicas


def scales_from_zero(scaler: Scaler, target: Workload) -> bool:
    """Whether it scales up from 0 pods. Otherwise, as in Kubernetes, 0 turns autoscaling off."""
    by_file = isinstance(scaler, Autoscaler) and scaler.spec.bounds.minimum == 0
    return by_file or scaler.scaled_to_zero or bounds_of(scaler, target)[0] == 0


def can_wake(scaler: Scaler, target: Workload) -> bool:
    if not scaler.spec.metric_targets or scaler.is_dry_run or target.owner:
        return False
    enabled = not isinstance(scaler, Policy) or scaler.spec.enabled
    suspended = target.spec.suspended if isinstance(target, Group) else ()
    launches = {"Launch", "AlarmNotification"}.isdisjoint(suspended)
    has_room = 0 not in {bounds_of(scaler, target)[1], target.size.maximum}
    return enabled and launches and has_room and scales_from_zero(scaler, target)


def wakeable_workloads(world: World, service: Service) -> Iterator[tuple[Scaler, Workload]]:
    """The workloads behind a Service that a request can wake, each with its autoscaler."""
    for scaler in world.all(Scaler):
        if scaler.namespace == service.namespace:
            target = world.find(Workload, scaler.namespace, scaler.spec.target)
            if target and can_wake(scaler, target) and selects(world, service, target):
                yield scaler, target
