"""StatefulSets."""

from collections.abc import Iterator

from msgspec.structs import replace

from tidelog.services.registry.kinds.deployment import keep_restarted_at
from tidelog.services.registry.kinds.workload import WorkloadRules, selector_errors
from tidelog.services.registry.plan import Finding
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.workloads.stateful_set import StatefulSet, StatefulSetSpec


class StatefulSetRules(WorkloadRules[StatefulSet, StatefulSetSpec]):
    def pod_template(self, spec: StatefulSetSpec) -> PodTemplate:
        return spec.template

    def keep_live_fields(self, old: StatefulSet, spec: StatefulSetSpec) -> StatefulSetSpec:
        return replace(spec, template=keep_restarted_at(old.spec.template, spec.template))

    def immutable_field_errors(self, old: StatefulSet, spec: StatefulSetSpec) -> Iterator[Finding]:
        """These make a pod's identity. The rest of a claim template only affects new claims."""
        yield from selector_errors(old, old.spec.selector, spec.selector)
        remedy = f"Delete {old.ref} first, which keeps its claims"
        if spec.service_name != old.spec.service_name:
            yield "spec.serviceName", f"it cannot change. {remedy}"
        before, after = ({each.name for each in s.claim_templates} for s in (old.spec, spec))
        if before != after:
            yield "spec.volumeClaimTemplates", f"none can be added, removed or renamed. {remedy}"
