"""Finds the Service that users call, for a canary with traffic routing.

In a cluster a mesh or a load balancer knows it, so the Rollout need not name it.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.base import Target
from tidelog.shared.model.document import Document
from tidelog.shared.model.network.service import ServiceSpec
from tidelog.shared.model.workloads.deployment import Deployment, DeploymentSpec
from tidelog.shared.model.workloads.strategies import Canary


def with_root_service(plan: Plan, document: Document, spec: DeploymentSpec) -> DeploymentSpec:
    """A named one that does not select the pods is dropped: ALB's can be just an action's name."""
    canary = spec.strategy
    if not (isinstance(canary, Canary) and canary.traffic_routing):
        return spec
    candidates = _candidates(plan, document, spec, canary)
    preferred = [canary.traffic_routing.root_service]
    if not canary.stable_service:
        old = plan.existing(document)
        preferred += old.spec.split_services if isinstance(old, Deployment) else ()
        preferred += candidates if len(candidates) == 1 else [document.name]
    root = next((name for name in preferred if name in candidates), "")
    routing = replace(canary.traffic_routing, root_service=root)
    return replace(spec, strategy=replace(canary, traffic_routing=routing))


def root_service_errors(plan: Plan, document: Document, spec: DeploymentSpec) -> Iterator[Finding]:
    canary = spec.strategy
    if isinstance(canary, Canary) and canary.traffic_routing and not canary.split_services:
        if names := _candidates(plan, document, spec, canary):
            problem = f"{', '.join(names)} each select these pods. Name the one that users call"
        else:
            problem = "no Service selects these pods. Apply one with this, or name it here"
        yield "spec.strategy.canary.stableService", f"is required, as {problem}"


def _candidates(plan: Plan, document: Document, spec: DeploymentSpec, canary: Canary) -> list[str]:
    """The Services that select the pods, and have no other role."""
    labels, namespace = spec.template.metadata.labels, document.namespace
    names = set(plan.names(namespace, "Service")) - {canary.stable_service, canary.canary_service}
    return [
        name
        for name in sorted(names)
        if isinstance(service := next(plan.specs(namespace, Target("Service", name))), ServiceSpec)
        and service.ports
        and service.selector
        and service.selector.items() <= labels.items()
    ]
