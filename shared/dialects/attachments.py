"""The files that a Heat template names: nested templates, and those of `get_file`.

They travel with it, since it may be read on another machine, and are not manifests themselves.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from tidelog.shared.manifests.syntax import Node, Unreadable, parse
from tidelog.shared.model.config.resources import SettingsSpec

_MAY_NAME_FILES = re.compile(rb"heat_template_version|resource_registry|Resources")
_MARKS = {"heat_template_version", "resource_registry", "Resources"}
_SUFFIXES = (".yaml", ".yml", ".template", ".json", ".hot")


def is_template_file(type_name: str) -> bool:
    return type_name.lower().endswith(_SUFFIXES)


def path_of(name: str, beside: str) -> str | None:
    """The file that another file means by a name. None for a URL, which is never fetched."""
    name = name.removeprefix("file://")
    if "://" in name or not name.isprintable():
        return None
    return posixpath.normpath(posixpath.join(posixpath.dirname(beside), name))


def named_by(file: str, data: bytes, settings: SettingsSpec) -> set[str]:
    # UTF-16 has a NUL beside each of these letters.
    if not _MAY_NAME_FILES.search(data.replace(b"\0", b"")):
        return set()
    try:
        nodes = parse(data, settings)
    except Unreadable:
        return set()
    documents = (n for n in nodes if isinstance(n.value, dict) and _MARKS & n.value.keys())
    paths = (path_of(name, file) for node in documents for name in _names(node, registry=False))
    return set(filter(None, paths))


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


def reach(starts: Iterable[str], names_in: Callable[[str], Iterable[str]]) -> list[str]:
    """Every file that these lead to, each once."""
    queue = list(starts)
    found: dict[str, None] = {}
    for file in queue:
        new = sorted(set(names_in(file)) - found.keys())
        found |= dict.fromkeys(new)
        queue += new
    return list(found)


def attached(files: Mapping[str, bytes], settings: SettingsSpec) -> set[str]:
    """Those that are there only because another names them. In a circle, none is."""
    names = {file: named_by(file, data, settings) for file, data in files.items()}
    starts = names.keys() - set().union(*names.values())
    return set(reach(starts, lambda file: names.get(file, ())))
