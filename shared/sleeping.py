"""Who may sleep, and who wakes whom. The policy service, the metrics and the router must agree."""

from tidelog.shared.model.base import Labels, Resource, Target
from tidelog.shared.model.policies import Policy
from tidelog.shared.model.routing import Service
from tidelog.shared.model.scalers import Autoscaler, Scaler
from tidelog.shared.model.workloads import Group, Workload
from tidelog.shared.model.world import World


def bounds_of(scaler: Scaler, target: Workload) -> tuple[int, int | None]:
    """An autoscaler's least and most. It goes to 0 only where a bound says so in as many words."""
    if isinstance(scaler, Autoscaler):
        return max(scaler.bounds.minimum, target.size.minimum), scaler.bounds.maximum
    assert isinstance(scaler, Policy)
    unsaid = 1 if target.size.maximum is None else 0
    lowest = unsaid if scaler.spec.min_replicas is None else scaler.spec.min_replicas
    return max(lowest, target.size.minimum), scaler.spec.max_replicas


def can_wake(scaler: Scaler, target: Workload) -> bool:
    if not scaler.spec.aims or scaler.is_shadow or target.owner:
        return False
    lowest, highest = bounds_of(scaler, target)
    enabled = not isinstance(scaler, Policy) or scaler.spec.enabled
    suspended = target.spec.suspended if isinstance(target, Group) else ()
    launches = {"Launch", "AlarmNotification"}.isdisjoint(suspended)
    return enabled and launches and lowest == 0 and 0 not in {highest, target.size.maximum}


def services_of(world: World, target: Workload) -> list[Service]:
    """The Services that would send requests to its pods, if it had any."""
    labels = _pod_labels(world, target)
    return [
        service
        for service in world.ownerless(Service, "Service", target.namespace)
        if service.spec.selector and service.spec.selector.items() <= labels.items()
    ]


def _pod_labels(world: World, target: Workload) -> Labels:
    source: Resource | None = target
    if isinstance(target, Group) and (name := target.spec.launch_configuration):
        source = world.find(Resource, target.namespace, Target("LaunchConfiguration", name))
    elif sets := world.children(Group, target.uid):
        source = max(sets, key=lambda group: group.revision.number if group.revision else 0)
    template = source.spec.template if source else None
    return template.metadata.labels if template else {}
