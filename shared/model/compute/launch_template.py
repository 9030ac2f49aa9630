"""A LaunchTemplate: what a LaunchConfiguration holds, in numbered versions."""

from msgspec.structs import replace

from tidelog.shared.model.base import Instant, Resource, Spec, Target, Value
from tidelog.shared.model.compute.machine_image import MachineSpec
from tidelog.shared.model.compute.pod_template import TemplateSpec

LATEST = "$Latest"
DEFAULT = "$Default"
VERSION_PATTERN = r"\$Latest|\$Default|[1-9][0-9]{0,8}"
MAX_VERSIONS = 200


class LaunchTemplateRef(Value):
    """The version of a launch template that a group launches."""

    launch_template_name: str
    version: str = DEFAULT

    def __str__(self) -> str:
        return f"version {self.version} of {self.target}"

    @property
    def target(self) -> Target:
        return Target("LaunchTemplate", self.launch_template_name)

    @property
    def is_alias(self) -> bool:
        return self.version in {LATEST, DEFAULT}


class LaunchTemplateVersion(Value):
    number: int
    data: TemplateSpec | MachineSpec
    description: str = ""
    created: Instant | None = None
    """None for the first, which is as old as the launch template."""
    aws_unused: str = ""
    """The EC2 parameters that have no effect here, as JSON."""


class LaunchTemplateSpec(Spec):
    versions: tuple[LaunchTemplateVersion, ...]
    """Oldest first."""
    default_version: int | None = None
    """With None, the oldest."""
    last_number: int = 0
    """The highest that a version has had. It is 0 in a manifest, which gives only the latest."""

    @property
    def latest(self) -> LaunchTemplateVersion:
        return self.versions[-1]

    @property
    def default_number(self) -> int:
        return self.default_version or self.versions[0].number

    def find(self, version: str) -> LaunchTemplateVersion | None:
        """By its number, or as $Latest or $Default."""
        aliases = {LATEST: self.latest.number, DEFAULT: self.default_number}
        number = str(aliases.get(version, version))
        return next((each for each in self.versions if str(each.number) == number), None)

    def with_version(self, version: LaunchTemplateVersion, now: Instant) -> "LaunchTemplateSpec":
        number = max(self.last_number, self.latest.number) + 1
        added = replace(version, number=number, created=now)
        return replace(self, versions=(*self.versions, added), last_number=number)

    def update_message(self, changed_fields: tuple[str, ...]) -> str:
        return (
            f"Updated: the latest version is {self.latest.number}, "
            f"and the default is {self.default_number}."
        )


class LaunchTemplate(Resource, kw_only=True):
    spec: LaunchTemplateSpec

    def uses(self) -> tuple[Target, ...]:
        machines = (each.data for each in self.spec.versions if isinstance(each.data, MachineSpec))
        return tuple(dict.fromkeys(image for machine in machines for image in machine.images))
