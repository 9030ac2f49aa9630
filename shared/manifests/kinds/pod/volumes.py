"""A pod's volumes, and the paths at which they appear."""

import re
from functools import partial
from pathlib import PurePosixPath
from typing import TypeVar

from msgspec.structs import replace

from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.kinds.config_map import binary_files, data_key
from tidelog.shared.manifests.kinds.pod.downward_api import counted_resource, field_for_file
from tidelog.shared.manifests.metadata import dns_label, dns_name
from tidelog.shared.manifests.struct_reader import ignored, read_struct, refused, rules
from tidelog.shared.manifests.values import Reader, list_of, or_empty, text, unique
from tidelog.shared.model.compute.volumes import (
    ClaimVolume,
    ConfigMapVolume,
    DownwardFile,
    DownwardProjection,
    DownwardVolume,
    EmptyDir,
    HostPath,
    KeysProjection,
    KeyToPath,
    ProjectedVolume,
    Projection,
    SecretVolume,
    Volume,
    VolumeMount,
)

T = TypeVar("T", Volume, VolumeMount)

_OTHER_SOURCES = """
    awsElasticBlockStore azureDisk azureFile cephfs cinder csi fc flexVolume
    flocker gcePersistentDisk gitRepo glusterfs image iscsi nfs
    photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos vsphereVolume
"""


def _path(at: Place) -> str:
    if not text(at):
        raise ValueError("is empty. Write a path")
    if ".." in at.text.split("/"):
        raise ValueError(f"{quote(at.text)} has '..' in it. Write the path without")
    return at.text


def _inner_path(at: Place) -> str:
    if _path(at).startswith("/"):
        raise ValueError(f"{quote(at.text)} is absolute. Write it relative to the volume")
    return at.text


def _file_path(at: Place) -> str:
    if not PurePosixPath(_inner_path(at)).parts:
        raise ValueError(f"{quote(at.text)} is the volume itself. Write a file's name")
    return at.text


def _host_path(at: Place) -> str:
    if not _path(at).startswith("/"):
        raise ValueError(f"{quote(at.text)} is relative. Write the whole path, from /")
    return at.text


def _mode(at: Place) -> int:
    """As in Kubernetes, 0644 is octal and 420 is the same in decimal."""
    if re.fullmatch(r"0o?[0-7]{1,4}|0|[1-9][0-9]{0,2}", text(at)):
        mode = int(at.text, 8 if at.text.startswith("0") else 10)
        if mode <= 0o777:
            return mode
    raise ValueError(f"{quote(at.text)} is not a file mode. Write it as 0644, with the leading 0")


def without_service_account_token(struct: type[T]) -> Reader[tuple[T, ...]]:
    """A reader of volumes or mounts that drops the token that Kubernetes adds to every pod."""

    def reader(at: Place) -> T | None:
        is_token = re.fullmatch(r"kube-api-access-[a-z0-9]{5}", at["name"].text)
        return None if is_token else read_struct(struct, at)

    return lambda at: tuple(item for item in list_of(reader)(at) if item)


def _refuse_source(_: Place) -> None:
    raise ValueError(
        "is not supported. Use emptyDir, configMap or secret, or a persistentVolumeClaim"
    )


def _check_ephemeral(at: Place) -> None:
    """Its claim would be deleted with the pod, as an emptyDir is."""
    claim = at["volumeClaimTemplate"]["spec"]
    if claim["dataSource"].given or claim["dataSourceRef"].given:
        raise ValueError("is not supported with a dataSource. Fill it from an init container")
    at.warn("is an emptyDir here, with no size or class. Write `emptyDir: {}` to silence this")


_SOURCES = (
    "emptyDir",
    "configMap",
    "secret",
    "hostPath",
    "persistentVolumeClaim",
    "files",
    "projected",
    "downwardAPI",
    "ephemeral",
)


def _check_downward_file(file: DownwardFile, at: Place) -> None:
    if at["fieldRef"].given == at["resourceFieldRef"].given:
        at.error("needs exactly one source. Give it fieldRef or resourceFieldRef")
    elif file.resource_field_ref and not file.resource_field_ref.container_name:
        at["resourceFieldRef"]["containerName"].error("is required in a volume. Add it")


def _downward_files(at: Place) -> tuple[DownwardFile, ...]:
    files = list_of(partial(read_struct, DownwardFile))(at)
    unique(at, [file.path for file in files], "path")
    return tuple(file for file in files if file.field_ref or file.resource_field_ref)


_UNISSUED = ("serviceAccountToken", "clusterTrustBundle", "podCertificate")


def _warn_unissued(at: Place) -> None:
    at.warn("is ignored: Tidelog issues none, so its file will be missing. Use a Secret")


def _check_projection(_: Projection, at: Place) -> None:
    given = [name for name in ("configMap", "secret", "downwardAPI", *_UNISSUED) if at[name].given]
    if len(given) > 1:
        at.error(f"has {' and '.join(given)}. Make each a source of its own")


def _finish_projected(volume: ProjectedVolume, at: Place) -> ProjectedVolume:
    first_source: dict[PurePosixPath, int] = {}
    for index, source in enumerate(volume.sources):
        part = source.config_map or source.secret or source.downward_api
        for item in part.items if part else ():
            if first_source.setdefault(PurePosixPath(item.path), index) != index:
                at["sources"][index].error(
                    f"{quote(item.path)} is in an earlier source too. Give each file its own path"
                )
    return replace(volume, sources=tuple(each for each in volume.sources if each != Projection()))


def _finish_volume(volume: Volume, at: Place) -> Volume:
    sources = [name for name in _SOURCES if at[name].given]
    if len(sources) > 1:
        at.error(f"has {' and '.join(sources)}. Keep one")
    return replace(volume, empty_dir=EmptyDir()) if volume == Volume(volume.name) else volume


_OWNER = ignored("user", "a file's owner cannot be chosen")
_DEFAULT_OWNER = ignored("defaultUser", "a file's owner cannot be chosen")
rules(
    Volume,
    {"name": dns_label, "files": binary_files},
    others=dict.fromkeys(_OTHER_SOURCES.split(), _refuse_source) | {"ephemeral": _check_ephemeral},
    finish=_finish_volume,
)
rules(
    EmptyDir,
    others=ignored("medium", "an emptyDir is on the host's disk")
    | ignored("sizeLimit", "an emptyDir's size is not limited")
    | ignored("mode", "Tidelog sets an emptyDir's mode"),
)
rules(KeyToPath, {"key": data_key, "path": _file_path, "mode": _mode}, others=_OWNER)
rules(ConfigMapVolume, {"name": dns_name, "defaultMode": _mode}, others=_DEFAULT_OWNER)
rules(SecretVolume, {"secretName": dns_name, "defaultMode": _mode}, others=_DEFAULT_OWNER)
rules(KeysProjection, {"name": dns_name})
rules(
    DownwardFile,
    {
        "path": _file_path,
        "mode": _mode,
        "fieldRef": field_for_file,
        "resourceFieldRef": counted_resource,
    },
    others=_OWNER,
    finish=_check_downward_file,
)
rules(DownwardProjection, {"items": _downward_files})
rules(DownwardVolume, {"defaultMode": _mode}, others=_DEFAULT_OWNER)
rules(
    Projection,
    others=dict.fromkeys(_UNISSUED, _warn_unissued),
    finish=_check_projection,
)
rules(ProjectedVolume, {"defaultMode": _mode}, others=_DEFAULT_OWNER, finish=_finish_projected)
rules(ClaimVolume, {"claimName": dns_name})
rules(HostPath, {"path": _host_path})
rules(
    VolumeMount,
    {"mountPath": _path, "subPath": or_empty(_inner_path)},
    others=refused("subPathExpr", "Use subPath")
    | refused("bindMountOptions", "Remove it only if the pod is safe without them")
    | refused("recursiveReadOnly", "Mount each path with readOnly instead", unless="Disabled")
    | ignored("mountPropagation", "mounts are not propagated", unless="None"),
)
