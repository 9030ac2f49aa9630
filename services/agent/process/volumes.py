"""A process has no file system of its own, so each mount is a link under its POD_DIR."""

import shutil
import stat
from contextlib import suppress
from pathlib import Path

from tidelog.services.agent.launch import File, LaunchSpec, StartBlocked, safe_relative_path
from tidelog.services.agent.store import Attempt, PodDirectory
from tidelog.shared.model.compute.volumes import HostPath
from tidelog.shared.runtime.files import write_atomically

_TYPES = {
    "Directory": stat.S_ISDIR,
    "File": stat.S_ISREG,
    "Socket": stat.S_ISSOCK,
    "CharDevice": stat.S_ISCHR,
    "BlockDevice": stat.S_ISBLK,
}


def work_dir(pod_dir: PodDirectory) -> Path:
    return pod_dir.path / "work"


def mount_all(attempt: Attempt, launch: LaunchSpec) -> None:
    volumes = {volume.name: volume for volume in attempt.pod_dir.spec.volumes}
    work_dir(attempt.pod_dir).mkdir(parents=True, exist_ok=True)
    for mount in sorted(attempt.container.volume_mounts, key=lambda mount: mount.mount_path):
        try:
            if host_path := volumes[mount.name].host_path:
                root = _on_host(host_path)
            elif claim := volumes[mount.name].persistent_volume_claim:
                root = _claim_folder(Path(launch.location_of(claim)))
            else:
                root = attempt.pod_dir.path / "volumes" / mount.name
                root.mkdir(parents=True, exist_ok=True)
                if mount.name in launch.files:
                    _fill(root, launch.files[mount.name])
            source = root / safe_relative_path(mount.sub_path)
            if not source.exists():
                source.mkdir(parents=True)
            link = work_dir(attempt.pod_dir) / safe_relative_path(mount.mount_path)
            link.parent.mkdir(parents=True, exist_ok=True)
            if link.is_symlink() and link.readlink() != source:
                link.unlink()
            if not link.is_symlink():
                link.symlink_to(source)
        except OSError as error:
            problem = f"the volume {mount.name} cannot be mounted at {mount.mount_path}: {error}"
            raise StartBlocked(problem, "FailedMount") from error


def remove_all(pod_dir: PodDirectory) -> None:
    """Links are not followed, so a hostPath's data stays."""
    for folder in (work_dir(pod_dir), pod_dir.path / "volumes"):
        shutil.rmtree(folder, ignore_errors=True)


def _fill(root: Path, files: dict[str, File]) -> None:
    for old in root.rglob("*"):
        if old.is_file() and str(old.relative_to(root)) not in files:
            old.unlink()
    for name, file in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        # The process runs as the agent's user, so only the owner needs access.
        write_atomically(root / name, file.data, file.mode & 0o700)


def _on_host(volume: HostPath) -> Path:
    path, wanted = Path(volume.path), volume.type.removesuffix("OrCreate")
    with suppress(FileExistsError):
        if volume.type == "FileOrCreate":
            path.touch(exist_ok=False)
        elif volume.type in {"", "DirectoryOrCreate"}:
            path.mkdir(parents=True)
    if wanted and not _TYPES[wanted](path.stat().st_mode):
        raise StartBlocked(f"the hostPath {path} is not a {wanted}", "FailedMount")
    return path


def _claim_folder(path: Path) -> Path:
    """A missing one is not created again: a database would start as if it were new."""
    if not path.is_dir():
        raise StartBlocked(f"{path} is gone; restore it, or delete its claim", "FailedMount")
    return path
