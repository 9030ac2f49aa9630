"""LaunchConfiguration and MachineImage."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TypeVar

from tidelog.services.gateway.views.page import Page, field, listed, optional
from tidelog.services.gateway.views.pod_template import container_cells, template_lines
from tidelog.services.gateway.views.view import Cells, Json, View
from tidelog.shared.model.base import Resource
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.compute.machine_image import MachineImage, MachineSpec
from tidelog.shared.model.compute.template_lookup import resolve_launch_configuration, template_of
from tidelog.shared.model.workloads.group import Group, LaunchConfiguration

T = TypeVar("T", bound=LaunchConfiguration | MachineImage)


class TemplateSourceView(View[T]):
    """A resource from which a group gets its pod template."""

    @abstractmethod
    def users(self) -> Sequence[Resource]: ...

    def detail_lines(self) -> Page:
        return []

    def status(self) -> Json:
        return {}

    def row(self) -> tuple[Cells, Cells]:
        users = ",".join(user.name for user in self.users())
        return {"USED-BY": users}, container_cells(template_of(self.world, self.resource))

    def page(self) -> Page:
        template = template_of(self.world, self.resource)
        return [
            *listed("Used By", (str(user.ref) for user in self.users())),
            *self.detail_lines(),
            *(template_lines(template) if template else ()),
        ]


class LaunchConfigurationView(TemplateSourceView[LaunchConfiguration]):
    def users(self) -> Sequence[Resource]:
        return self.world.referrers(Group, self.resource)

    def detail_lines(self) -> Page:
        spec = self.resource.spec
        if not isinstance(spec, MachineSpec):
            return []
        image = resolve_launch_configuration(self.world, self.resource).image
        return [
            field("Image Id", spec.image_id),
            field("Runs", image.ref if image else spec.missing_image_message),
            *optional("Instance Type", spec.instance_type),
            *optional("User Data", spec.user_data and count(len(spec.user_data), "byte")),
            *optional("User Data Secret", spec.user_data_secret_name),
        ]


class MachineImageView(TemplateSourceView[MachineImage]):
    def users(self) -> Sequence[Resource]:
        candidates = self.world.referrers(LaunchConfiguration, self.resource)
        return [
            each
            for each in candidates
            if resolve_launch_configuration(self.world, each).image == self.resource
        ]
