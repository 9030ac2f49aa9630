"""A pod's volumes, and where its containers mount them."""

from typing import Literal

from msgspec import field

from tidelog.shared.model.base import Value
from tidelog.shared.model.compute.env_vars import FieldRef, ResourceFieldRef


class VolumeMount(Value):
    name: str
    mount_path: str
    sub_path: str = ""
    read_only: bool = False


class KeyToPath(Value):
    key: str
    path: str
    mode: int | None = None


class EmptyDir(Value):
    pass


class ConfigMapVolume(Value):
    name: str
    items: tuple[KeyToPath, ...] = ()
    default_mode: int | None = None
    optional: bool = False


class SecretVolume(Value):
    secret_name: str
    items: tuple[KeyToPath, ...] = ()
    default_mode: int | None = None
    optional: bool = False


class DownwardFile(Value):
    path: str
    field_ref: FieldRef | None = None
    resource_field_ref: ResourceFieldRef | None = None
    mode: int | None = None


class DownwardProjection(Value):
    items: tuple[DownwardFile, ...] = ()


class DownwardVolume(DownwardProjection):
    default_mode: int | None = None


class KeysProjection(Value):
    """Of a ConfigMap or a Secret. With no items, every key is a file."""

    name: str
    items: tuple[KeyToPath, ...] = ()
    optional: bool = False


class Projection(Value):
    config_map: KeysProjection | None = None
    secret: KeysProjection | None = None
    downward_api: DownwardProjection | None = field(default=None, name="downwardAPI")


class ProjectedVolume(Value):
    sources: tuple[Projection, ...] = ()
    default_mode: int | None = None


class HostPath(Value):
    path: str
    type: Literal[
        "",
        "Directory",
        "DirectoryOrCreate",
        "File",
        "FileOrCreate",
        "Socket",
        "CharDevice",
        "BlockDevice",
    ] = ""


class ClaimVolume(Value):
    claim_name: str
    read_only: bool = False


class Volume(Value):
    name: str
    empty_dir: EmptyDir | None = None
    config_map: ConfigMapVolume | None = None
    secret: SecretVolume | None = None
    host_path: HostPath | None = None
    files: dict[str, bytes] = {}
    """Contents that the template itself holds, by name."""
    persistent_volume_claim: ClaimVolume | None = None
    projected: ProjectedVolume | None = None
    downward_api: DownwardVolume | None = field(default=None, name="downwardAPI")

    @property
    def projection(self) -> ProjectedVolume | None:
        """A configMap, secret or downwardAPI volume is a projected volume with one source."""
        if own := self.config_map:
            keys = KeysProjection(own.name, own.items, own.optional)
            return ProjectedVolume((Projection(config_map=keys),), own.default_mode)
        if secret := self.secret:
            keys = KeysProjection(secret.secret_name, secret.items, secret.optional)
            return ProjectedVolume((Projection(secret=keys),), secret.default_mode)
        if downward := self.downward_api:
            return ProjectedVolume((Projection(downward_api=downward),), downward.default_mode)
        return self.projected
