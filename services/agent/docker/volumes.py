"""Docker volumes. They are filled through the API, as Docker may not see the agent's files."""

import tarfile
from pathlib import PurePosixPath

from tidelog.services.agent.docker import claims, pause
from tidelog.services.agent.docker.engine import Engine, Json, ignore_status
from tidelog.services.agent.docker.names import Names
from tidelog.services.agent.docker.pause import archive, entry
from tidelog.services.agent.launch import LaunchSpec, StartBlocked, safe_relative_path
from tidelog.services.agent.store import Attempt, PodDirectory
from tidelog.shared.model.compute.volumes import HostPath, Volume, VolumeMount

_ROOT = "/volumes"
"""Where the sandbox mounts all of the pod's volumes."""

_IN_MEMORY = {"type": "tmpfs", "device": "tmpfs", "o": "mode=755"}
_FIRST_API_WITH_SUBPATH = (1, 45)


async def create(engine: Engine, pod_dir: PodDirectory, names: Names) -> list[Json]:
    """Create the volumes, and return the sandbox's mounts. Secrets go on a tmpfs."""
    mounts = []
    for volume in pod_dir.spec.volumes:
        if not _outlives_pod(volume):
            name, options = names.volume(volume.name), _IN_MEMORY if _is_projected(volume) else {}
            await engine.volumes.create(
                {"Name": name, "Labels": names.labels, "DriverOpts": options}
            )
            mounts.append({"Type": "volume", "Source": name, "Target": f"{_ROOT}/{volume.name}"})
    return mounts


async def delete(engine: Engine, pod_dir: PodDirectory, names: Names, *, with_data: bool) -> None:
    for volume in pod_dir.spec.volumes:
        if _is_projected(volume) or (with_data and not _outlives_pod(volume)):
            with ignore_status(404):
                await (await engine.volumes.get(names.volume(volume.name))).delete()


async def mount_all(engine: Engine, attempt: Attempt, names: Names, launch: LaunchSpec) -> Json:
    """Populate the container's volumes, and return the mounts for its HostConfig."""
    volumes = {volume.name: volume for volume in attempt.pod_dir.spec.volumes}
    mounts, binds = [], []
    await _fill(engine, attempt.pod_dir, names, launch)
    for mount in attempt.container.volume_mounts:
        volume = volumes[mount.name]
        common = {"Target": mount.mount_path, "ReadOnly": mount.read_only or _is_projected(volume)}
        if claim := volume.persistent_volume_claim:
            name = launch.location_of(claim)
            await claims.prepare(engine, attempt, names, mount, name)
            common["ReadOnly"] = mount.read_only or claim.read_only
            mounts.append(common | await _part_of(engine, name, mount, seed=True))
            continue
        if volume.host_path is None:
            mounts.append(common | await _source(engine, attempt.pod_dir, names, mount))
            continue
        source = PurePosixPath(volume.host_path.path) / safe_relative_path(mount.sub_path)
        if volume.host_path.type == "FileOrCreate":
            await _touch(engine, attempt, names, source)
        if _may_create(volume.host_path, mount):
            binds.append(_bind(source, mount.mount_path) + (":ro" if mount.read_only else ""))
        else:
            mounts.append(common | {"Type": "bind", "Source": str(source)})
    return {"Mounts": mounts, "Binds": binds}


def _outlives_pod(volume: Volume) -> bool:
    return bool(volume.host_path or volume.persistent_volume_claim)


def _is_projected(volume: Volume) -> bool:
    return bool(volume.projection or volume.files)


def _may_create(volume: HostPath, mount: VolumeMount) -> bool:
    return volume.type in {"", "DirectoryOrCreate"} or bool(mount.sub_path)


def _bind(source: PurePosixPath, target: str) -> str:
    """A `Binds` entry. Unlike a `Mounts` entry, it creates a missing host directory."""
    if ":" in f"{source}{target}":
        problem = f"Docker cannot make {source} for {target}, as there is a colon in the path"
        raise StartBlocked(f"{problem}; make it, and use the type Directory", "FailedMount")
    return f"{source}:{target}"


def _group(pod_dir: PodDirectory) -> int | None:
    return pod_dir.spec.security_context.fs_group if pod_dir.spec.security_context else None


def _shared_directory(pod_dir: PodDirectory, path: str) -> tuple[tarfile.TarInfo, bytes]:
    group = _group(pod_dir)
    return entry(f"{path}/", 0o777 if group is None else 0o2777, group or 0), b""


async def _fill(engine: Engine, pod_dir: PodDirectory, names: Names, launch: LaunchSpec) -> None:
    group, initialized = _group(pod_dir), pod_dir.path / "opened"
    entries = [
        (
            entry(f"{name}/{path}", file.mode | (0 if group is None else 0o440), group or 0),
            file.data,
        )
        for name, files in launch.files.items()
        for path, file in files.items()
    ]
    # Set an emptyDir's permissions only once, as the pod may change them later.
    if not initialized.exists():
        entries += [_shared_directory(pod_dir, v.name) for v in pod_dir.spec.volumes if v.empty_dir]
    if entries:
        await _put(engine, names.sandbox, _ROOT, archive(entries))
        initialized.touch()


async def _source(engine: Engine, pod_dir: PodDirectory, names: Names, mount: VolumeMount) -> Json:
    inner = safe_relative_path(mount.sub_path)
    for depth in range(len(inner.parts)):
        path = str(PurePosixPath(mount.name, *inner.parts[: depth + 1]))
        found = await engine.stat(names.sandbox, f"{_ROOT}/{path}")
        if found is None:
            await _put(engine, names.sandbox, _ROOT, archive([_shared_directory(pod_dir, path)]))
        # For Podman, what is not a link is its own target.
        elif found["linkTarget"] not in {"", f"{_ROOT}/{path}"}:
            raise StartBlocked(f"the subPath {inner} of {mount.name} is a link", "FailedMount")
    return await _part_of(engine, names.volume(mount.name), mount, seed=False)


async def _part_of(engine: Engine, name: str, mount: VolumeMount, *, seed: bool) -> Json:
    """A volume, or its subPath. With `seed`, Docker fills an empty volume from the image."""
    inner = safe_relative_path(mount.sub_path)
    if not inner.parts:
        return {"Type": "volume", "Source": name, "VolumeOptions": {"NoCopy": not seed}}
    if tuple(map(int, engine.client.api_version[1:].split("."))) >= _FIRST_API_WITH_SUBPATH:
        options = {"NoCopy": True, "Subpath": str(inner)}
        return {"Type": "volume", "Source": name, "VolumeOptions": options}
    root = (await (await engine.volumes.get(name)).show())["Mountpoint"]
    return {"Type": "bind", "Source": f"{root}/{inner}"}


async def _touch(engine: Engine, attempt: Attempt, names: Names, path: PurePosixPath) -> None:
    """Make a file on the engine's host, through a container that is never started."""
    name = f"{names.container(attempt)}_touch"
    config: Json = {
        "Image": pause.IMAGE,
        "Labels": names.labels,
        "HostConfig": {"Binds": [_bind(path.parent, _ROOT)]},
    }
    with ignore_status(409):
        await engine.client.containers.create(config, name=name)
    if await engine.stat(name, f"{_ROOT}/{path.name}") is None:
        await _put(engine, name, _ROOT, archive([(entry(path.name, 0o644), b"")]))
    await engine.delete(name)


async def _put(engine: Engine, container: str, path: str, data: bytes) -> None:
    await engine.client.containers.container(container).put_archive(path, data)  # type: ignore[no-untyped-call]
