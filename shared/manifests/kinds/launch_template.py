"""LaunchTemplate. A manifest gives its latest version, and the registry keeps the earlier ones."""

from typing import Self

from tidelog.shared.manifests.kinds.auto_scaling_group import NAMED_BY_METADATA
from tidelog.shared.manifests.kinds.launch_configuration import launch_spec
from tidelog.shared.manifests.metadata import Body
from tidelog.shared.manifests.struct_reader import ignored, rules
from tidelog.shared.manifests.values import integer
from tidelog.shared.model.base import Value
from tidelog.shared.model.compute.launch_template import LaunchTemplateSpec, LaunchTemplateVersion
from tidelog.shared.model.compute.machine_image import MachineSpec
from tidelog.shared.model.compute.pod_template import TemplateSpec


class _Fields(Value):
    launch_template_data: TemplateSpec | MachineSpec
    version_description: str = ""
    default_version: int | None = None


class LaunchTemplate(Body):
    spec: _Fields

    def to_spec(self) -> LaunchTemplateSpec:
        spec = self.spec
        version = LaunchTemplateVersion(1, spec.launch_template_data, spec.version_description)
        return LaunchTemplateSpec((version,), spec.default_version)

    @classmethod
    def from_spec(cls, spec: LaunchTemplateSpec) -> Self:
        return cls(_Fields(spec.latest.data, spec.latest.description, spec.default_version))


rules(
    _Fields,
    {"launchTemplateData": launch_spec, "defaultVersion": integer(1)},
    others=ignored("launchTemplateName", NAMED_BY_METADATA),
)
