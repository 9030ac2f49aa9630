"""Environment files: parameters' values, and what types of resource stand for."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from tidelog.shared.manifests.diagnostics import Place, nearest
from tidelog.shared.manifests.values import Reported, entries, items, read, text

_SECTIONS = ("parameters", "parameter_defaults", "resource_registry", "encrypted_param_names")
_IGNORED = {
    "event_sinks": "`tidelog log` shows what a stack does",
    "parameter_merge_strategies": "a later file's value replaces an earlier one's",
}
_LONGEST_CHAIN = 10
_LONGEST_NAME = 255


@dataclass
class Environment:
    parameters: dict[str, Place] = field(default_factory=dict)
    """For the top template."""
    defaults: dict[str, Place] = field(default_factory=dict)
    """For it, and for every template that is nested in it."""
    registry: dict[str, Place] = field(default_factory=dict)
    hidden: set[str] = field(default_factory=set)

    def resolve(self, at: Place) -> Place:
        """What a type stands for. A file's name is relative to the place that gives it."""
        for _ in range(_LONGEST_CHAIN):
            if (meant := self._lookup(at.text)) is None or meant.text == at.text:
                break
            at = meant
        return at

    def _lookup(self, name: str) -> Place | None:
        if name in self.registry:
            return self.registry[name]
        for end in range(min(len(name), _LONGEST_NAME), -1, -1):
            if meant := self.registry.get(f"{name[:end]}*"):
                return meant.saying(meant.text[:_LONGEST_NAME].replace("*", name[end:], 1))
        return None


def is_environment(at: Place) -> bool:
    keys = at.node.value if isinstance(at.node.value, dict) else {}
    return any(key in keys for key in _SECTIONS) and "resources" not in keys


def read_environments(documents: Iterable[Place]) -> Environment:
    """A later one wins over an earlier."""
    environment = Environment()
    for at in documents:
        for key in entries(at):
            with suppress(Reported):
                _read_section(environment, key, at[key])
    return environment


def _read_section(environment: Environment, key: str, at: Place) -> None:
    if key not in {*_SECTIONS, *_IGNORED}:
        hint = f"Did you mean {near}?" if (near := nearest(key, _SECTIONS)) else "Remove it"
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
