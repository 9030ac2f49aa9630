"""What can be wrong with a Service, given the pods that come with it."""

from collections.abc import Iterator

from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.network.service import ServiceSpec


def warnings(plan: Plan, namespace: str, spec: ServiceSpec) -> Iterator[Finding]:
    """Kubernetes reaches a port that is not declared. Here only a declared one is published."""
    for document in plan.documents if spec.selector else ():
        template = getattr(document.spec, "template", None)
        if (
            document.namespace == namespace
            and document.kind != "MachineImage"
            and isinstance(template, PodTemplate)
            and spec.selector.items() <= template.metadata.labels.items()
        ):
            for port in spec.ports:
                if not template.spec.serves_on(port.target):
                    problem = f"{document.kind}/{document.name} declares no port {port.target}"
                    yield "spec.ports", f"{problem}. Add it to its ports, or correct the targetPort"
