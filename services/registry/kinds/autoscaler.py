"""HorizontalPodAutoscalers. As in Kubernetes, one may be applied before its target."""

from collections.abc import Iterator

from tidelog.services.registry.common_checks import owned_target
from tidelog.services.registry.kinds.base import KindRules
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.document import Document
from tidelog.shared.model.scaling.autoscaler import Autoscaler, AutoscalerSpec
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.rules.writer_warnings import scale_out_warning


class AutoscalerRules(KindRules[Autoscaler, AutoscalerSpec]):
    def errors(self, plan: Plan, document: Document, spec: AutoscalerSpec) -> Iterator[Finding]:
        return owned_target(plan, "spec.scaleTargetRef", document.namespace, spec.target)

    def warnings(self, plan: Plan, document: Document, spec: AutoscalerSpec) -> Iterator[Finding]:
        if not plan.has(document.namespace, spec.target):
            problem = plan.not_found(document.namespace, spec.target)
            yield "spec.scaleTargetRef", f"{problem}. Until there is, it does nothing"
        target = plan.world.find(Workload, document.namespace, spec.target)
        if target and (warning := scale_out_warning(plan.world, target, spec.bounds.maximum)):
            yield "spec.maxReplicas", warning
