"""Reads the files that `-f` names."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from posixpath import normpath
from typing import BinaryIO

import click

from tidelog.shared.dialects.reader import ManifestFile
from tidelog.shared.dialects.templates.attachments import files_named_by, reachable_files
from tidelog.shared.manifests.kinds.settings import LARGEST_FILE_BYTES
from tidelog.shared.model.config.resources import SettingsSpec

_SUFFIXES = (".yaml", ".yml", ".json", ".template")


def read_files(paths: Iterable[str]) -> list[ManifestFile]:
    """Read each file, each directory's manifests in name order, and standard input for `-`.

    Files that Heat templates refer to are added at the end.
    """
    files = []
    for path in dict.fromkeys(paths):
        if path == "-":
            files.append(_read_limited("<stdin>", sys.stdin.buffer))
            continue
        if not path or path.startswith(("http://", "https://")):
            raise click.ClickException(
                f"{path!r} is not a path. Give a file, a folder, or - for standard input"
            )
        try:
            for file in _manifests_in(Path(path)) if Path(path).is_dir() else [Path(path)]:
                with file.open("rb") as stream:
                    files.append(_read_limited(click.format_filename(file), stream))
        except OSError as error:
            raise click.ClickException(
                f"cannot read {str(error.filename or path)!r}: {error.strerror}. "
                "Check the path and its permissions"
            ) from None
    return files + _referenced_files(files)


def _referenced_files(files: list[ManifestFile]) -> list[ManifestFile]:
    """The files that Heat templates refer to. An unreadable one fails later, if it is used."""
    given = {normpath(file.name): file for file in files}
    found: dict[str, ManifestFile] = {}

    def names_in(path: str) -> set[str]:
        with suppress(OSError):
            if path not in given and Path(path).is_file():
                with Path(path).open("rb") as stream:
                    found[path] = _read_limited(path, stream)
                if sum(len(file.data) for file in found.values()) > LARGEST_FILE_BYTES:
                    raise click.ClickException(
                        f"with {path!r}, the files that the templates refer to are over "
                        f"{LARGEST_FILE_BYTES:,} bytes. Move the bulk of them into the image"
                    )
        file = given.get(path) or found.get(path)
        return files_named_by(path, file.data, SettingsSpec()) if file else set()

    reachable_files(given, names_in)
    return list(found.values())


def manifests_under(path: str) -> list[str]:
    """The manifests of a folder and its subfolders, or else the path itself."""

    def refuse(error: OSError) -> None:
        raise click.ClickException(f"cannot read {error.filename!r}: {error.strerror}")

    if path == "-" or not path or not Path(path).is_dir():
        return [path]
    found: list[Path] = []
    for folder, subfolders, names in os.walk(path, onerror=refuse):
        subfolders[:] = (name for name in subfolders if not name.startswith("."))
        found += filter(_is_manifest, (Path(folder, name) for name in names))
    return [str(each) for each in sorted(found)] or [path]


def _is_manifest(path: Path) -> bool:
    # Skip hidden files, such as editors' lock files and other tools' settings.
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".") and not path.is_dir()


def _manifests_in(folder: Path) -> list[Path]:
    found = sorted(filter(_is_manifest, folder.iterdir()))
    if not found:
        raise click.ClickException(
            f"{str(folder)!r} has no .yaml, .yml, .json or .template file. "
            "-R reads its subfolders too"
        )
    return found


def _read_limited(name: str, stream: BinaryIO) -> ManifestFile:
    data = stream.read(LARGEST_FILE_BYTES + 1)
    if len(data) > LARGEST_FILE_BYTES:
        raise click.ClickException(
            f"{name!r} is over {LARGEST_FILE_BYTES:,} bytes, the most that maxFileBytes can allow. "
            "Split it"
        )
    return ManifestFile(name, data)
