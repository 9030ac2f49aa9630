"""MachineImage: the pod template that an AMI or a Glance image stands for."""

from typing import Self

from tidelog.shared.manifests.kinds import launch_configuration  # noqa: F401 (for its rules)
from tidelog.shared.manifests.metadata import Body
from tidelog.shared.model.compute.pod_template import TemplateSpec


class MachineImage(Body):
    spec: TemplateSpec

    def to_spec(self) -> TemplateSpec:
        return self.spec

    @classmethod
    def from_spec(cls, spec: TemplateSpec) -> Self:
        return cls(spec)
