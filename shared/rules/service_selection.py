"""Which Services select a workload, even while it has no pods."""

from tidelog.shared.model.base import Labels, Resource
from tidelog.shared.model.compute.template_lookup import template_of
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.workloads.group import Group, Workload
from tidelog.shared.model.world import World


def selects(world: World, service: Service, target: Workload) -> bool:
    """Whether it would send requests to the target's pods, if there were any."""
    selector = service.spec.selector
    return bool(selector) and selector.items() <= _pod_labels(world, target).items()


def services_of(world: World, target: Workload) -> list[Service]:
    services = world.ownerless(Service, "Service", target.namespace)
    return [service for service in services if selects(world, service, target)]


def _pod_labels(world: World, target: Workload) -> Labels:
    source: Resource = target
    if sets := world.children(Group, target.uid):
        source = max(sets, key=lambda group: group.revision.number if group.revision else 0)
    template = template_of(world, source)
    return template.metadata.labels if template else {}
