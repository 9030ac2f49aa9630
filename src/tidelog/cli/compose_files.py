"""Finds a Compose project, and gives its reader the files and the environment of this machine."""

import errno
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from tidelog.shared.dialects.reader import ManifestFile
from tidelog.shared.model.config.resources import SettingsSpec

if TYPE_CHECKING:
    from tidelog.shared.dialects.compose.reader import ComposeApp

_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
_OVERRIDES = (
    "compose.override.yml",
    "compose.override.yaml",
    "docker-compose.override.yml",
    "docker-compose.override.yaml",
)


def with_compose_files(paths: Iterable[str]) -> list[str]:
    """Replace each folder that has a Compose file by that file, and its override if it has one."""
    found = []
    for path in paths:
        main, override = (_first_in(path, names) for names in (_NAMES, _OVERRIDES))
        found += [*main, *override] if main else [path]
    return found


def _first_in(folder: str, names: Iterable[str]) -> list[str]:
    paths = (str(Path(folder, name)) for name in names)
    return [path for path in paths if folder and _is_file(path)][:1]


def _is_file(path: str) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises if a folder is unreadable


def read_project(
    files: list[ManifestFile], *, name: str | None, namespace: str | None
) -> "ComposeApp":
    # Imported late: the dialect is slow to load, and most files do not need it.
    from tidelog.shared.dialects.compose.nodes import Client
    from tidelog.shared.dialects.compose.reader import read_compose

    settings = SettingsSpec()

    def read(path: str) -> bytes:
        if os.path.exists(path) and not _is_file(path):  # noqa: PTH110
            raise OSError(errno.EINVAL, "Not a regular file")
        with Path(path).open("rb") as stream:
            return stream.read(settings.max_file_bytes + 1)

    def exists(path: str) -> bool:
        # A folder named .env is usually a Python virtual environment.
        return _is_file(path) if path.endswith("/.env") else os.path.lexists(path)

    # Bytes that are not UTF-8 could not be written to a manifest.
    environment = {k: v for k, v in os.environ.items() if v.encode(errors="replace").decode() == v}
    client = Client(str(Path.cwd()), environment, read, exists)
    return read_compose(files, client, settings=settings, name=name, namespace=namespace)
