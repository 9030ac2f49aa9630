"""Reads the files of a simulation: those of `-f`, or those with each `--proposal` in turn."""

from collections.abc import Mapping
from typing import NamedTuple

import click

from tidelog.cli.compose_files import as_files, read_paths, translated
from tidelog.cli.terminal import Failure
from tidelog.shared.dialects.reader import ManifestFile


class Given(NamedTuple):
    files: dict[str, list[ManifestFile]]
    """By the proposal's name. With no `--proposal` there is one entry, with an empty name."""
    stack: str | None
    namespace: str | None


def read_proposals(
    paths: tuple[str, ...],
    proposals: tuple[str, ...],
    parameters: Mapping[str, str],
    stack: str | None,
    namespace: str | None,
) -> Given:
    if not (paths or proposals):
        raise click.UsageError("Give the files with -f, or several to compare with --proposal.")
    if proposals and "-" in (*paths, *proposals):
        raise click.UsageError("With --proposal, the files cannot come from standard input.")
    each = {click.format_filename(path): (*paths, path) for path in proposals} or {"": paths}
    found, places = {}, set()
    for name, own in each.items():
        found[name], app = read_paths(own, parameters, stack, namespace)
        if app:
            found[name] = as_files(translated(app))
        places.add((app.name, namespace or app.name) if app else (stack, namespace))
    if len(places) > 1:
        raise Failure("the proposals are of different projects. Name one with --stack and -n.")
    return Given(found, *places.pop())
