"""Heat's environment files: parameter values, and the resource registry."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from tidelog.shared.manifests.diagnostics import Place, suggest
from tidelog.shared.manifests.values import AlreadyReported, entries, items, read, text

_SECTIONS = ("parameters", "parameter_defaults", "resource_registry", "encrypted_param_names")
_IGNORED = {
    "event_sinks": "`tidelog log` shows what a stack does",
    "parameter_merge_strategies": "a later file's value replaces an earlier one's",
}
_MAX_REGISTRY_CHAIN = 10
_MAX_TYPE_LENGTH = 255


@dataclass
class Environment:
    parameters: dict[str, Place] = field(default_factory=dict)
    """They apply to the top-level template only."""
    defaults: dict[str, Place] = field(default_factory=dict)
    """They apply to nested templates too."""
    registry: dict[str, Place] = field(default_factory=dict)
    hidden: set[str] = field(default_factory=set)

    def resolve(self, at: Place) -> Place:
        """Map a type through the registry. A file name is relative to the file that gives it."""
        for _ in range(_MAX_REGISTRY_CHAIN):
            if (meant := self._lookup(at.text)) is None or meant.text == at.text:
                break
            at = meant
        return at

    def _lookup(self, name: str) -> Place | None:
        if name in self.registry:
            return self.registry[name]
        for end in range(min(len(name), _MAX_TYPE_LENGTH), -1, -1):
            if meant := self.registry.get(f"{name[:end]}*"):
                return meant.with_value(meant.text[:_MAX_TYPE_LENGTH].replace("*", name[end:], 1))
        return None


def is_environment(at: Place) -> bool:
    keys = at.node.value if isinstance(at.node.value, dict) else {}
    return any(key in keys for key in _SECTIONS) and "resources" not in keys


def read_environments(documents: Iterable[Place]) -> Environment:
    """Merge environment files. A later file overrides an earlier one."""
    environment = Environment()
    for at in documents:
        for key in entries(at):
            with suppress(AlreadyReported):
                _read_section(environment, key, at[key])
    return environment


def _read_section(environment: Environment, key: str, at: Place) -> None:
    if key not in {*_SECTIONS, *_IGNORED}:
        hint = suggest(key, _SECTIONS, "Remove it")
        at.error(f"unknown section of an environment file. {hint}")
    elif not at.node.value:
        return
    elif key in _IGNORED:
        at.warn(f"is ignored: {_IGNORED[key]}")
    elif key == "encrypted_param_names":
        environment.hidden |= {name.text for name in read(at, items)}
    elif key == "resource_registry":
        for name in read(at, entries):
            if name in {"resources", "base_url"}:
                at[name].warn("is ignored: types are mapped for all resources, to local files")
            elif at[name].given and read(at[name], text):
                environment.registry[name] = at[name]
    else:
        values = environment.parameters if key == "parameters" else environment.defaults
        values |= {name: at[name] for name in read(at, entries) if at[name].given}
