"""A LaunchConfiguration or a MachineImage, as `get` and `describe` show it."""

from tidelog.services.gateway.views.kinds.pod_template import template_lines
from tidelog.services.gateway.views.page import Page, field, listed, optional
from tidelog.shared.model.base import Resource
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.compute.machine_image import MachineImage, MachineSpec
from tidelog.shared.model.compute.template_lookup import configured, template_of
from tidelog.shared.model.workloads.group import Group, LaunchConfiguration
from tidelog.shared.model.world import World


def users(world: World, used: LaunchConfiguration | MachineImage) -> list[Resource]:
    if isinstance(used, LaunchConfiguration):
        return [*world.users(Group, used)]
    naming = world.users(LaunchConfiguration, used)
    return [each for each in naming if configured(world, each).image == used]


def page(world: World, resource: LaunchConfiguration | MachineImage) -> Page:
    lines = listed("Used By", (str(user.ref) for user in users(world, resource)))
    if isinstance(resource, LaunchConfiguration) and isinstance(spec := resource.spec, MachineSpec):
        image = configured(world, resource).image
        lines += [
            field("Image Id", spec.image_id),
            field("Runs", image.ref if image else spec.lack),
            *optional("Instance Type", spec.instance_type),
            *optional("User Data", spec.user_data and count(len(spec.user_data), "byte")),
            *optional("User Data Secret", spec.user_data_secret_name),
        ]
    template = template_of(world, resource)
    return [*lines, *(template_lines(template) if template else ())]
