"""A PersistentVolumeClaim: a Docker volume or a folder, on one host."""

from typing import Literal

from tidelog.shared.model.base import Resource, Spec, Target
from tidelog.shared.model.compute.pod_template import CLAIM, Driver

AccessMode = Literal["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany", "ReadOnlyMany"]


class ClaimSpec(Spec):
    access_modes: tuple[AccessMode, ...] = ("ReadWriteOnce",)
    storage: str = ""
    """The requested size. It is shown, and not enforced."""
    storage_class_name: str = ""
    volume_name: str = ""
    """The Docker volume to use. It is created if there is none, and only then ever removed."""


class Claim(Resource, kw_only=True):
    spec: ClaimSpec
    host: str | None = None
    """The host of the first pod that mounted it. It never changes."""
    driver: Driver | None = None
    """That pod's driver, which makes it a Docker volume or a folder."""
    location: str = ""
    """The Docker volume's name or the folder's path, once the agent has provisioned it."""
    problem: str = ""
    """Why the agent cannot provision or remove it."""
    deleting: bool = False

    @property
    def where(self) -> str:
        if not self.location:
            return ""
        return f"Docker volume {self.location}" if self.driver == "docker" else self.location


def claim_named(name: str) -> Target:
    return Target(CLAIM, name)
