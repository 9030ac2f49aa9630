"""MachineImage: the pod template that an AMI or a Glance image stands for."""

from tidelog.shared.manifests.kinds import launch_configuration  # noqa: F401 (for its rules)
from tidelog.shared.manifests.metadata import SpecBody
from tidelog.shared.model.compute.pod_template import TemplateSpec


class MachineImage(SpecBody):
    spec: TemplateSpec
