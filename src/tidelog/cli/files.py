"""The files that `-f` names."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import click

from tidelog.shared.manifests import ManifestFile
from tidelog.shared.manifests.configuration import LARGEST_FILE_BYTES

_SUFFIXES = (".yaml", ".yml", ".json", ".template")


def read_files(paths: Iterable[str]) -> list[ManifestFile]:
    """Each file, each folder's manifests in name order, and standard input for `-`."""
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
    return files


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
