"""Services."""

from collections.abc import Callable, Iterator

from tidelog.services.registry.kinds.base import KindRules
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.document import Document
from tidelog.shared.model.network.service import Service, ServiceSpec


class ServiceRules(KindRules[Service, ServiceSpec]):
    def __init__(self, template_of: Callable[[Document], PodTemplate | None]) -> None:
        self._template_of = template_of

    def warnings(self, plan: Plan, document: Document, spec: ServiceSpec) -> Iterator[Finding]:
        """Warn of a targetPort that the selected pods in the same apply do not declare.

        Kubernetes can reach an undeclared port, but Tidelog publishes only declared ones.
        """
        if not spec.selector:
            return
        for other in plan.documents:
            template = self._template_of(other)
            if other.namespace != document.namespace or template is None:
                continue
            if not spec.selector.items() <= template.metadata.labels.items():
                continue
            for port in spec.ports:
                if not template.spec.serves_on(port.target):
                    problem = f"{other.kind}/{other.name} declares no port {port.target}"
                    yield "spec.ports", f"{problem}. Add it to its ports, or correct the targetPort"
