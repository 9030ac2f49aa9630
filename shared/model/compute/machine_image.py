"""A MachineImage: the pod template that stands in for an AWS or OpenStack VM image."""

import re

from tidelog.shared.model.base import Resource, Spec, Target, derive_uid
from tidelog.shared.model.compute.pod_template import TemplateSpec

DEFAULT_IMAGE = "default"


def as_name(text: str) -> str:
    """Turn any text into a valid resource name. The result may be empty."""
    return re.sub(r"[^-.\w]+", "-", text, flags=re.ASCII)[:253].strip("-._")


def as_dns_name(text: str, suffix: str = "") -> str:
    """Like `as_name`, for a Service or a Secret. A long name is shortened with a hash."""
    name, room = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-"), 63 - len(suffix)
    return (name if len(name) <= room else f"{name[: room - 9]}-{derive_uid(text)[:8]}") + suffix


class MachineSpec(Spec):
    """A LaunchConfiguration that names an image, in place of a template."""

    image_id: str
    instance_type: str = ""
    """Stored but unused: the MachineImage sets a pod's resources."""
    user_data: bytes = b""
    user_data_secret_name: str = ""
    """A Secret that holds the user data, under the key `user-data`."""

    @property
    def images(self) -> tuple[Target, ...]:
        """The MachineImages that it would use, the first choice first."""
        names = dict.fromkeys((as_name(self.image_id) or DEFAULT_IMAGE, DEFAULT_IMAGE))
        return tuple(Target("MachineImage", name) for name in names)

    @property
    def missing_image_message(self) -> str:
        names = " or ".join(image.name for image in self.images)
        return (
            f"nothing says what the image {self.image_id} runs here. "
            f"Apply a MachineImage named {names}, with a pod's template as spec.template"
        )


class MachineImage(Resource, kw_only=True):
    spec: TemplateSpec
