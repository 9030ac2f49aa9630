"""A Stack: resources that are applied, updated and deleted together."""

import re

from tidelog.shared.model.base import Resource, Spec, Target, Value

MASK = "****"
"""Shown in place of a value that the template marks as secret."""
LIVE = re.compile(r"\{\{([A-Z][A-Za-z]+)/([-.\w]+)\}\}", re.ASCII)


def live(resource: Target) -> str:
    """A placeholder in an output, for an address that is known only at run time."""
    return f"{{{{{resource}}}}}"


class Member(Value):
    kind: str
    name: str
    target: Target | None = None
    """The spec's `name_scope`: the target of a policy or a schedule."""
    retained: bool = False
    """It stays when it leaves the stack, or the stack is deleted."""


class Output(Value):
    value: str | None = None
    description: str = ""
    export: str = ""
    """The name by which other stacks of the namespace import it."""
    message: str = ""
    """Why it has no value."""


class StackSpec(Spec):
    format: str = "Manifests"
    description: str = ""
    parameters: dict[str, str] = {}
    resources: tuple[Member, ...] = ()
    skipped: dict[str, str] = {}
    """The template's resources that were not translated, each with the reason."""
    outputs: dict[str, Output] = {}

    @property
    def keys(self) -> set[tuple[str, str, Target | None]]:
        return {(each.kind, each.name, each.target) for each in self.resources}

    @property
    def exports(self) -> dict[str, str]:
        return {each.export: each.value or "" for each in self.outputs.values() if each.export}


class Stack(Resource, kw_only=True):
    spec: StackSpec

    def uses(self) -> tuple[Target, ...]:
        return tuple(dict.fromkeys(Target(each.kind, each.name) for each in self.spec.resources))
