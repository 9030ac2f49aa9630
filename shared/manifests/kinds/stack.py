"""Stack. It can be shown like any kind, but is created only by applying its resources."""

from typing import Self

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.metadata import Body
from tidelog.shared.manifests.struct_reader import rules
from tidelog.shared.model.config.stack import StackSpec


class Stack(Body):
    spec: StackSpec

    def to_spec(self) -> StackSpec:
        return self.spec

    @classmethod
    def from_spec(cls, spec: StackSpec) -> Self:
        return cls(spec)


def _as_is(_: Place) -> None:
    """A placeholder: `write` needs a reader for each field, but a Stack is never read."""


rules(StackSpec, dict.fromkeys(("parameters", "skipped", "outputs"), _as_is))
