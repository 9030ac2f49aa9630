"""Volumes live in the engine and are filled through its API: it may not see the agent's files."""

import tarfile
from pathlib import PurePosixPath

from tidelog.services.agent.docker import pause
from tidelog.services.agent.docker.engine import Engine, Json, unless
from tidelog.services.agent.docker.names import Names
from tidelog.services.agent.docker.pause import archive, entry
from tidelog.services.agent.launch import Blocked, Launch, inner_path
from tidelog.services.agent.store import Home, Run
from tidelog.shared.model.compute.pod_template import HostPath, Volume, VolumeMount

_ROOT = "/volumes"
"""Where the sandbox has them all."""

_IN_MEMORY = {"type": "tmpfs", "device": "tmpfs", "o": "mode=755"}
_FIRST_API_WITH_SUBPATH = (1, 45)


async def create(engine: Engine, home: Home, names: Names) -> list[Json]:
    """Returns the sandbox's mounts. A Secret's files never reach a disk."""
    mounts = []
    for volume in home.spec.volumes:
        if not volume.host_path:
            name, options = names.volume(volume.name), _IN_MEMORY if _is_filled(volume) else {}
            await engine.volumes.create(
                {"Name": name, "Labels": names.labels, "DriverOpts": options}
            )
            mounts.append({"Type": "volume", "Source": name, "Target": f"{_ROOT}/{volume.name}"})
    return mounts


async def delete(engine: Engine, home: Home, names: Names, *, with_data: bool) -> None:
    for volume in home.spec.volumes:
        if _is_filled(volume) or (with_data and not volume.host_path):
            with unless(404):
                await (await engine.volumes.get(names.volume(volume.name))).delete()


async def mount_all(engine: Engine, run: Run, names: Names, launch: Launch) -> Json:
    """Fill what the container mounts, and return that part of its HostConfig."""
    volumes = {volume.name: volume for volume in run.home.spec.volumes}
    mounts, binds = [], []
    await _fill(engine, run.home, names, launch)
    for mount in run.container.volume_mounts:
        volume = volumes[mount.name]
        common = {"Target": mount.mount_path, "ReadOnly": mount.read_only or _is_filled(volume)}
        if volume.host_path is None:
            mounts.append(common | await _source(engine, run.home, names, mount))
            continue
        source = PurePosixPath(volume.host_path.path) / inner_path(mount.sub_path)
        if volume.host_path.type == "FileOrCreate":
            await _touch(engine, run, names, source)
        if _may_create(volume.host_path, mount):
            binds.append(_bind(source, mount.mount_path) + (":ro" if mount.read_only else ""))
        else:
            mounts.append(common | {"Type": "bind", "Source": str(source)})
    return {"Mounts": mounts, "Binds": binds}


def _is_filled(volume: Volume) -> bool:
    return bool(volume.secret or volume.config_map or volume.files)


def _may_create(volume: HostPath, mount: VolumeMount) -> bool:
    return volume.type in {"", "DirectoryOrCreate"} or bool(mount.sub_path)


def _bind(source: PurePosixPath, target: str) -> str:
    """The older form of a mount, and the only one that makes a missing directory."""
    if ":" in f"{source}{target}":
        problem = f"Docker cannot make {source} for {target}, as there is a colon in the path"
        raise Blocked(f"{problem}; make it, and use the type Directory", "FailedMount")
    return f"{source}:{target}"


def _group(home: Home) -> int | None:
    return home.spec.security_context.fs_group if home.spec.security_context else None


def _shared_directory(home: Home, path: str) -> tuple[tarfile.TarInfo, bytes]:
    group = _group(home)
    return entry(f"{path}/", 0o777 if group is None else 0o2777, group or 0), b""


async def _fill(engine: Engine, home: Home, names: Names, launch: Launch) -> None:
    group, opened = _group(home), home.path / "opened"
    entries = [
        (
            entry(f"{name}/{path}", file.mode | (0 if group is None else 0o440), group or 0),
            file.data,
        )
        for name, files in launch.files.items()
        for path, file in files.items()
    ]
    # Only once: from then on, an emptyDir's permissions are the pod's own business.
    if not opened.exists():
        entries += [_shared_directory(home, v.name) for v in home.spec.volumes if v.empty_dir]
    if entries:
        await _put(engine, names.sandbox, _ROOT, archive(entries))
        opened.touch()


async def _source(engine: Engine, home: Home, names: Names, mount: VolumeMount) -> Json:
    name, inner = names.volume(mount.name), inner_path(mount.sub_path)
    if not inner.parts:
        return {"Type": "volume", "Source": name, "VolumeOptions": {"NoCopy": True}}
    for depth in range(len(inner.parts)):
        path = str(PurePosixPath(mount.name, *inner.parts[: depth + 1]))
        found = await engine.stat(names.sandbox, f"{_ROOT}/{path}")
        if found is None:
            await _put(engine, names.sandbox, _ROOT, archive([_shared_directory(home, path)]))
        elif found["linkTarget"]:
            raise Blocked(f"the subPath {inner} of {mount.name} is a link", "FailedMount")
    if tuple(map(int, engine.client.api_version[1:].split("."))) >= _FIRST_API_WITH_SUBPATH:
        options = {"NoCopy": True, "Subpath": str(inner)}
        return {"Type": "volume", "Source": name, "VolumeOptions": options}
    root = (await (await engine.volumes.get(name)).show())["Mountpoint"]
    return {"Type": "bind", "Source": f"{root}/{inner}"}


async def _touch(engine: Engine, run: Run, names: Names, path: PurePosixPath) -> None:
    """Make a file on the engine's host, through a container that is never started."""
    name = f"{names.container(run)}_touch"
    config: Json = {
        "Image": pause.IMAGE,
        "Labels": names.labels,
        "HostConfig": {"Binds": [_bind(path.parent, _ROOT)]},
    }
    with unless(409):
        await engine.client.containers.create(config, name=name)
    if await engine.stat(name, f"{_ROOT}/{path.name}") is None:
        await _put(engine, name, _ROOT, archive([(entry(path.name, 0o644), b"")]))
    await engine.delete(name)


async def _put(engine: Engine, container: str, path: str, data: bytes) -> None:
    await engine.client.containers.container(container).put_archive(path, data)  # type: ignore[no-untyped-call]
