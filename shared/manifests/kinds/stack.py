"""Stack. It can be shown like any kind, but is created only by applying its resources."""

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.metadata import SpecBody
from tidelog.shared.manifests.struct_reader import rules
from tidelog.shared.model.config.stack import StackSpec


class Stack(SpecBody):
    spec: StackSpec


def _as_is(_: Place) -> None:
    """A placeholder: `write` needs a reader for each field, but a Stack is never read."""


rules(StackSpec, dict.fromkeys(("parameters", "skipped", "outputs"), _as_is))
