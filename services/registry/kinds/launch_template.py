"""LaunchTemplates. Applying one with other data adds a version."""

from collections.abc import Iterator
from collections.abc import Set as AbstractSet

from msgspec.structs import replace

from tidelog.services.registry.kinds.base import Deletions, KindRules
from tidelog.services.registry.kinds.launch_source import in_use_by_groups, missing_image
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.base import Uid
from tidelog.shared.model.compute.launch_template import (
    MAX_VERSIONS,
    LaunchTemplate,
    LaunchTemplateSpec,
)
from tidelog.shared.model.compute.pod_template import PodTemplate, TemplateSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.world import World


class LaunchTemplateRules(KindRules[LaunchTemplate, LaunchTemplateSpec]):
    pod_spec_field = "spec.launchTemplateData.template.spec"

    def pod_template(self, spec: LaunchTemplateSpec) -> PodTemplate | None:
        data = spec.latest.data
        return data.template if isinstance(data, TemplateSpec) else None

    def resolve_references(
        self, plan: Plan, document: Document, spec: LaunchTemplateSpec
    ) -> LaunchTemplateSpec:
        old = plan.existing(document)
        if spec.last_number or not isinstance(old, LaunchTemplate):
            return spec
        kept = replace(old.spec, default_version=spec.default_version or old.spec.default_version)
        new, latest = spec.latest, kept.latest
        if (new.data, new.description) == (latest.data, latest.description):
            return kept
        return kept.with_version(new, plan.now)

    def errors(self, plan: Plan, document: Document, spec: LaunchTemplateSpec) -> Iterator[Finding]:
        if spec.find(str(spec.default_number)) is None:
            yield "spec.defaultVersion", f"there is no version {spec.default_number}"
        if len(spec.versions) > MAX_VERSIONS:
            advice = "Delete some, with `aws ec2 delete-launch-template-versions`"
            yield "spec", f"would have more than {MAX_VERSIONS} versions. {advice}"

    def warnings(
        self, plan: Plan, document: Document, spec: LaunchTemplateSpec
    ) -> Iterator[Finding]:
        field = "spec.launchTemplateData.imageId"
        return missing_image(plan, document.namespace, spec.latest.data, field)

    def in_use_errors(
        self,
        world: World,
        resource: LaunchTemplate,
        deletions: Deletions,
        updated: AbstractSet[Uid],
    ) -> Iterator[str]:
        return in_use_by_groups(world, resource, "launch template", deletions, updated)
