"""LaunchConfigurations, which have either a pod template or the id of a machine image."""

from collections.abc import Iterator
from collections.abc import Set as AbstractSet

from tidelog.services.registry.kinds.base import Deletions, KindRules
from tidelog.services.registry.kinds.launch_source import in_use_by_groups, missing_image
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.base import Uid
from tidelog.shared.model.compute.machine_image import MachineSpec
from tidelog.shared.model.compute.pod_template import PodTemplate, TemplateSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.workloads.group import LaunchConfiguration
from tidelog.shared.model.world import World


class LaunchConfigurationRules(KindRules[LaunchConfiguration, TemplateSpec | MachineSpec]):
    def pod_template(self, spec: TemplateSpec | MachineSpec) -> PodTemplate | None:
        return spec.template if isinstance(spec, TemplateSpec) else None

    def warnings(
        self, plan: Plan, document: Document, spec: TemplateSpec | MachineSpec
    ) -> Iterator[Finding]:
        return missing_image(plan, document.namespace, spec, "spec.imageId")

    def in_use_errors(
        self,
        world: World,
        resource: LaunchConfiguration,
        deletions: Deletions,
        updated: AbstractSet[Uid],
    ) -> Iterator[str]:
        return in_use_by_groups(world, resource, "launch configuration", deletions, updated)
