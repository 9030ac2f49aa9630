"""The files that `-f` names."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from posixpath import normpath
from typing import BinaryIO

import click

from tidelog.shared.dialects.attachments import named_by, reach
from tidelog.shared.dialects.reader import ManifestFile
from tidelog.shared.manifests.kinds.configuration import LARGEST_FILE_BYTES
from tidelog.shared.model.config.resources import SettingsSpec

_SUFFIXES = (".yaml", ".yml", ".json", ".template")


def read_files(paths: Iterable[str]) -> list[ManifestFile]:
    """Each file, each folder's manifests in name order, and standard input for `-`.

    After them come the files that Heat templates among them name.
    """
    files = []
    for path in dict.fromkeys(paths):
        if path == "-":
            files.append(_bounded("<stdin>", sys.stdin.buffer))
            continue
        if not path or path.startswith(("http://", "https://")):
            raise click.ClickException(
                f"{path!r} is not a path. Give a file, a folder, or - for standard input"
            )
        try:
            for file in _manifests_in(Path(path)) if Path(path).is_dir() else [Path(path)]:
                with file.open("rb") as stream:
                    files.append(_bounded(click.format_filename(file), stream))
        except OSError as error:
            raise click.ClickException(
                f"cannot read {str(error.filename or path)!r}: {error.strerror}. "
                "Check the path and its permissions"
            ) from None
    return files + _named_in(files)


def _named_in(files: list[ManifestFile]) -> list[ManifestFile]:
    """What Heat templates name. One that cannot be read is an error only if it is needed."""
    given = {normpath(file.name): file for file in files}
    found: dict[str, ManifestFile] = {}

    def names_in(path: str) -> set[str]:
        with suppress(OSError):
            if path not in given and Path(path).is_file():
                with Path(path).open("rb") as stream:
                    found[path] = _bounded(path, stream)
                if sum(len(file.data) for file in found.values()) > LARGEST_FILE_BYTES:
                    raise click.ClickException(
                        f"with {path!r}, the files that the templates name are over "
                        f"{LARGEST_FILE_BYTES:,} bytes. Move the bulk of them into the image"
                    )
        file = given.get(path) or found.get(path)
        return named_by(path, file.data, SettingsSpec()) if file else set()

    reach(given, names_in)
    return list(found.values())


def _manifests_in(folder: Path) -> list[Path]:
    # Hidden files are editors' locks and other tools' settings.
    found = sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    )
    if not found:
        raise click.ClickException(
            f"{str(folder)!r} has no .yaml, .yml, .json or .template file. "
            "Name each subfolder with its own -f"
        )
    return found


def _bounded(name: str, stream: BinaryIO) -> ManifestFile:
    data = stream.read(LARGEST_FILE_BYTES + 1)
    if len(data) > LARGEST_FILE_BYTES:
        raise click.ClickException(
            f"{name!r} is over {LARGEST_FILE_BYTES:,} bytes, the most that maxFileBytes can allow. "
            "Split it"
        )
    return ManifestFile(name, data)
