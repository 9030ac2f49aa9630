"""Finds a Compose project, and gives its reader the files and the environment of this machine."""

import errno
import json
import os
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tidelog.cli.client import Json
from tidelog.cli.input_files import read_files
from tidelog.cli.terminal import Failure, warn
from tidelog.shared.dialects.reader import ManifestFile, Manifests, is_compose_file
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.kinds.table import to_manifest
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


def read_paths(
    paths: Sequence[str], parameters: Mapping[str, str], stack: str | None, namespace: str | None
) -> tuple[list[ManifestFile], "ComposeApp | None"]:
    """The files that `-f` names, and their app if they are a Compose project."""
    files = read_files(found := with_compose_files(paths))
    # A folder's Compose file is one by its name, so its mistakes are not taken for a manifest's.
    if found == list(paths) and not any(is_compose_file(file, SettingsSpec()) for file in files):
        return files, None
    if parameters:
        raise click.UsageError("-p is for a template. Set a Compose file's variables in .env.")
    return files, read_project(files, name=stack, namespace=namespace)


def as_manifests(manifests: Manifests, *, with_secrets: bool) -> list[Json]:
    items = [to_manifest(document) for document in manifests.documents]
    if with_secrets:
        for index, values in manifests.secrets.items():
            items[index]["data"] = {key: b64encode(value).decode() for key, value in values.items()}
    return items


def require_valid(app: "ComposeApp") -> None:
    if app.manifests.errors:
        warn(app.manifests.warnings)
        raise Failure(*app.manifests.errors)


def translated(app: "ComposeApp") -> list[tuple[Place, Json]]:
    """The app's manifests, each with its place in the Compose file. Fails if that has errors."""
    require_valid(app)
    warn(app.manifests.warnings)
    pairs = zip(app.manifests.places, as_manifests(app.manifests, with_secrets=True), strict=True)
    # An apply creates the namespace, which must not be deleted along with the stack.
    return [(at, manifest) for at, manifest in pairs if manifest["kind"] != "Namespace"]


def as_files(manifests: Iterable[tuple[Place, Json]]) -> list[ManifestFile]:
    """Each manifest is put on the line that it came from, for the gateway's messages to cite."""
    return [
        ManifestFile(at.file, ("\n" * (at.node.line - 1) + json.dumps(manifest)).encode())
        for at, manifest in manifests
    ]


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
