"""Pods. An apply can change only a pod's labels and annotations, and a delete stops it first."""

from collections.abc import Iterator

from msgspec.structs import replace

from tidelog.services.registry.kinds.base import KindRules
from tidelog.services.registry.plan import Finding
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import PodTemplate, TemplateSpec
from tidelog.shared.model.events.groups import PodStopRequested
from tidelog.shared.model.log.inputs import Delete


class PodRules(KindRules[Pod, TemplateSpec]):
    stores_spec_changes = False
    pod_spec_field = "spec"

    def pod_template(self, spec: TemplateSpec) -> PodTemplate:
        return spec.template

    def update_errors(self, old: Pod, spec: TemplateSpec) -> Iterator[Finding]:
        """Unlike other resources, a pod can be relabelled by an apply even if it has an owner."""
        # `get -o yaml` adds the pod's host as nodeName, and its output must be accepted.
        as_printed = replace(old.template.spec, node_name=old.host or "")
        if old.stop:
            yield "metadata.name", f"{old.ref} is still stopping. Apply it again once it is gone"
        elif spec.template.spec not in (old.template.spec, as_printed):
            yield "spec", f"what a pod runs cannot change. Delete {old.ref} first"

    def deletion_event(self, resource: Pod, command: Delete) -> PodStopRequested:
        if command.grace is not None:
            grace = command.grace
        elif command.force:
            grace = 0
        else:
            grace = resource.template.spec.termination_grace_period_seconds
        return PodStopRequested(
            "Deleted",
            grace=grace,
            force=command.force,
            resource=resource.ref,
            owner=resource.owner,
            cause=command.who,
        )
