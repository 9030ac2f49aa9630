"""MachineImages."""

from collections.abc import Iterator

from tidelog.services.registry.common_checks import placement_warnings
from tidelog.services.registry.kinds.base import KindRules
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.compute.machine_image import MachineImage
from tidelog.shared.model.compute.pod_template import TemplateSpec
from tidelog.shared.model.document import Document


class MachineImageRules(KindRules[MachineImage, TemplateSpec]):
    """An image has no pods of its own, so its template is checked against hosts only."""

    def warnings(self, plan: Plan, document: Document, spec: TemplateSpec) -> Iterator[Finding]:
        return placement_warnings(plan, self.pod_spec_field, spec.template.spec)
