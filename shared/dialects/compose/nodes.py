"""The values of a Compose project, and the limit on their total size."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from posixpath import join, normpath

from tidelog.shared.manifests.diagnostics import Place, TemplateNode, nearest, suggest
from tidelog.shared.manifests.values import (
    BOOLEANS,
    entries,
    items,
    optional,
    read,
    text,
)
from tidelog.shared.model.config.resources import SettingsSpec

EXTENSION = "x-tidelog"


@dataclass(slots=True)
class ComposeNode(TemplateNode):
    """Keeps its own file and path, so that messages stay right after files are merged."""

    folder: str = ""
    """What a relative path in it starts from."""
    written: str = ""
    """The text before interpolation."""
    secret: bool = False
    """Whether it holds a value from the environment, `.env` or an env file."""


@dataclass(frozen=True)
class Client:
    """The machine that the project is on. The CLI provides it, as a dialect does no I/O."""

    folder: str
    """The absolute path of the working directory."""
    environment: dict[str, str] = field(repr=False)
    read: Callable[[str], bytes]
    """Takes an absolute path. Raises OSError."""
    exists: Callable[[str], bool]

    def path(self, at: Place) -> str:
        """The absolute path that a field names."""
        path = read(at, text)
        if path == "~" or path.startswith("~/"):
            path = self.environment.get("HOME", "/") + path[1:]
        return normpath(join(node_of(at).folder, path))


class TooLarge(Exception):
    """Stops the reading. The report already says why."""


class Budget:
    """Holds a project to the size limit of one file, however its text is multiplied."""

    def __init__(self, settings: SettingsSpec) -> None:
        self.settings = settings
        self._left = settings.max_file_bytes

    def spend(self, size: int, at: Place) -> None:
        self._left -= size
        if self._left < 0:
            at.error(
                "with its variables, env files and `extends` expanded, the project is over the "
                f"limit of {self.settings.max_file_bytes:,} bytes. Split it"
            )
            raise TooLarge


def node_of(at: Place) -> ComposeNode:
    return at.node if isinstance(at.node, ComposeNode) else ComposeNode(None, at.node.line)


def part_of(at: Place, value: str | None) -> Place:
    """The same place with another value, such as a part of its text."""
    return replace(at, node=replace(node_of(at), value=value, quoted=True))


def is_on(at: Place) -> bool:
    """Whether a field that may be a boolean, a list or a map is set, and not to false."""
    return bool(at.node.value) and BOOLEANS.get(at.text.lower(), True)


def each_item(at: Place) -> list[Place]:
    return optional(at, items) or []


def each_entry(at: Place) -> dict[str, Place]:
    return {key: at[key] for key in optional(at, entries) or ()}


def check_fields(at: Place, known: Collection[str]) -> None:
    for key, child in each_entry(at).items():
        if key in known:
            continue
        if not key.startswith("x-"):
            child.error(f"unknown field. {suggest(key, known, 'Remove it')}")
        elif key == EXTENSION:
            child.warn("is ignored here. Move it directly under its service")
        elif EXTENSION in known and nearest(key, [EXTENSION], min_similarity=0.85):
            child.warn(f"is ignored. Did you mean {EXTENSION}?")
