"""ScalingPolicies. As in AWS, the target must exist."""

from collections.abc import Iterator

from tidelog.services.registry.common_checks import missing_reference, owned_target
from tidelog.services.registry.kinds.base import KindRules
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.document import Document
from tidelog.shared.model.scaling.policy import Policy, PolicySpec


class ScalingPolicyRules(KindRules[Policy, PolicySpec]):
    def errors(self, plan: Plan, document: Document, spec: PolicySpec) -> Iterator[Finding]:
        yield from missing_reference(plan, "spec.target", document.namespace, spec.target)
        yield from owned_target(plan, "spec.target", document.namespace, spec.target)
