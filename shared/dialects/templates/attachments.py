"""The files that a Heat template refers to: nested templates, and those of `get_file`.

The CLI sends them with the template, since the server may be on another machine. They are not read
as manifests.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from tidelog.shared.manifests.syntax import Node, Unreadable, parse
from tidelog.shared.model.config.resources import SettingsSpec

_MAY_NAME_FILES = re.compile(rb"heat_template_version|resource_registry|Resources")
_TEMPLATE_KEYS = {"heat_template_version", "resource_registry", "Resources"}
_SUFFIXES = (".yaml", ".yml", ".template", ".json", ".hot")


def is_template_file(type_name: str) -> bool:
    return type_name.lower().endswith(_SUFFIXES)


def path_of(name: str, beside: str) -> str | None:
    """Resolve a name relative to the file `beside`. None for a URL, which is never fetched."""
    name = name.removeprefix("file://")
    if "://" in name or not name.isprintable():
        return None
    return posixpath.normpath(posixpath.join(posixpath.dirname(beside), name))


def files_named_by(file: str, data: bytes, settings: SettingsSpec) -> set[str]:
    # UTF-16 has a NUL beside each of these letters.
    if not _MAY_NAME_FILES.search(data.replace(b"\0", b"")):
        return set()
    try:
        nodes = parse(data, settings)
    except Unreadable:
        return set()
    documents = (n for n in nodes if isinstance(n.value, dict) and _TEMPLATE_KEYS & n.value.keys())
    paths = (path_of(name, file) for node in documents for name in _names(node, registry=False))
    return {path for path in paths if path}


def _names(node: Node, *, registry: bool) -> Iterator[str]:
    if isinstance(node.value, list):
        for item in node.value:
            yield from _names(item, registry=registry)
    elif isinstance(node.value, dict):
        for key, child in node.value.items():
            if not isinstance(child.value, str):
                yield from _names(child, registry=registry or key == "resource_registry")
            elif key == "get_file" or (
                (registry or key in {"type", "Type"}) and is_template_file(child.value)
            ):
                yield child.value


def reachable_files(starts: Iterable[str], names_in: Callable[[str], Iterable[str]]) -> list[str]:
    """Every file that `starts` refer to, directly or indirectly, each listed once."""
    queue = list(starts)
    found: dict[str, None] = {}
    for file in queue:
        new = sorted(set(names_in(file)) - found.keys())
        found |= dict.fromkeys(new)
        queue += new
    return list(found)


def attached(files: Mapping[str, bytes], settings: SettingsSpec) -> set[str]:
    """The files that are present only because another refers to them.

    Files that refer only to each other in a cycle do not count.
    """
    names = {file: files_named_by(file, data, settings) for file, data in files.items()}
    starts = names.keys() - set().union(*names.values())
    return set(reachable_files(starts, lambda file: names.get(file, ())))
