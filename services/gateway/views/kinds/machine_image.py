"""LaunchConfiguration, LaunchTemplate and MachineImage."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TypeVar

from tidelog.services.gateway.views.page import Page, field, listed, optional, table
from tidelog.services.gateway.views.pod_template import container_cells, template_lines
from tidelog.services.gateway.views.view import Cells, Json, View
from tidelog.shared.model.base import Resource
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.compute.launch_template import LaunchTemplate
from tidelog.shared.model.compute.machine_image import MachineImage, MachineSpec
from tidelog.shared.model.compute.template_lookup import (
    latest_data,
    resolve_launch_data,
    template_of,
)
from tidelog.shared.model.workloads.group import Group, LaunchConfiguration

T = TypeVar("T", bound=LaunchConfiguration | LaunchTemplate | MachineImage)
L = TypeVar("L", bound=LaunchConfiguration | LaunchTemplate)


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


class LaunchConfigurationView(TemplateSourceView[L]):
    def users(self) -> Sequence[Resource]:
        return self.world.referrers(Group, self.resource)

    def detail_lines(self) -> Page:
        spec = latest_data(self.resource)
        if not isinstance(spec, MachineSpec):
            return []
        image = resolve_launch_data(self.world, self.resource, spec).image
        return [
            field("Image Id", spec.image_id),
            field("Runs", image.ref if image else spec.missing_image_message),
            *optional("Instance Type", spec.instance_type),
            *optional("User Data", spec.user_data and count(len(spec.user_data), "byte")),
            *optional("User Data Secret", spec.user_data_secret_name),
        ]


class LaunchTemplateView(LaunchConfigurationView[LaunchTemplate]):
    def status(self) -> Json:
        spec = self.resource.spec
        return {
            "defaultVersionNumber": spec.default_number,
            "latestVersionNumber": spec.latest.number,
            "versions": [each.number for each in spec.versions],
        }

    def row(self) -> tuple[Cells, Cells]:
        spec, (cells, wide) = self.resource.spec, super().row()
        return {"DEFAULT": spec.default_number, "LATEST": spec.latest.number, **cells}, wide

    def detail_lines(self) -> Page:
        spec = self.resource.spec
        rows = [
            (str(each.number), getattr(each.data, "image_id", ""), each.description)
            for each in spec.versions
        ]
        return [
            field("Default Version", spec.default_number),
            *table("Versions", ("Number", "Image Id", "Description"), rows),
            *super().detail_lines(),
        ]


class MachineImageView(TemplateSourceView[MachineImage]):
    def users(self) -> Sequence[Resource]:
        candidates = self.world.referrers(Resource, self.resource)
        return [
            each
            for each in candidates
            if isinstance(each, LaunchConfiguration | LaunchTemplate)
            and resolve_launch_data(self.world, each, latest_data(each)).image == self.resource
        ]
