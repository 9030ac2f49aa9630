"""The result of translating a template: manifests whose nodes point back to the template."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tidelog.shared.dialects.templates.evaluation import Budget, Caveat, Evaluated
from tidelog.shared.manifests.diagnostics import Place, TemplateNode
from tidelog.shared.manifests.values import AlreadyReported
from tidelog.shared.model.config.resources import SettingsSpec
from tidelog.shared.model.config.stack import Member, Output, StackSpec

_MANIFEST_COST = 2000

Fields = dict[str, Any]
"""Part of a manifest. Each value is a Place in the template, or plain data containing Places.
"""


class Manifest(NamedTuple):
    kind: str
    at: Place
    retained: bool


@dataclass
class Stack:
    name: str
    at: Place
    given: Mapping[str, str] = field(repr=False)
    """The values given with -p."""
    exports: Mapping[str, str]
    """The exports of the other stacks in the namespace."""
    settings: SettingsSpec
    files: Mapping[str, bytes] = field(repr=False)
    """Every file of the apply, by path."""

    format: str = ""
    description: str = ""
    parameters: dict[str, str] = field(default_factory=dict)
    """The parameters' values for display, with secret ones masked."""
    outputs: dict[str, Output] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    manifests: list[Manifest] = field(default_factory=list, repr=False)
    accepts: set[str] = field(default_factory=set)
    """The names that -p may give."""
    missing: list[Caveat] = field(default_factory=list)
    """The required values that were not given."""

    def __post_init__(self) -> None:
        self.budget = Budget(4 * max(self.settings.max_file_bytes, 2**20))

    def spec(self, members: list[Member]) -> StackSpec:
        return StackSpec(
            self.format,
            self.description,
            self.parameters,
            tuple(members),
            self.skipped,
            self.outputs,
        )

    def add(self, kind: str, name: str, at: Place, body: Fields, *, retained: bool = False) -> None:
        self.budget.spend(_MANIFEST_COST)
        metadata = {"name": name, **body.get("metadata", {})}
        node = template_node({**body, "metadata": metadata}, at)
        self.manifests.append(Manifest(kind, Place(at.report, at.file, node, at.path), retained))

    def require(self, evaluated: Evaluated) -> None:
        self.missing += (caveat for caveat in evaluated.caveats if caveat.kind == "missing")

    @contextmanager
    def one_resource(self) -> Iterator[None]:
        """Translate one resource. If a value is missing, discard its manifests and messages.

        A missing value reads as empty, so those messages would mislead.
        """
        report, missing = self.at.report, len(self.missing)
        lists: list[list[Any]] = [report.errors, report.warnings, self.manifests]
        lengths = [len(each) for each in lists]
        with suppress(AlreadyReported):
            yield
        if len(self.missing) > missing:
            for each, length in zip(lists, lengths, strict=True):
                del each[length:]

    def report_missing(self) -> None:
        caveats = {caveat.name: caveat for caveat in reversed(self.missing)}.values()
        if ordered := sorted(caveats, key=lambda caveat: (caveat.at.file, caveat.at.node.line)):
            names = [g.name if g.name.isprintable() else repr(g.name) for g in ordered]
            first, it = ordered[0].at, "it" if len(names) == 1 else "them"
            Place(first.report, first.file, first.node).error(
                f"there is no value for {', '.join(names)}, and what Tidelog runs depends on {it}. "
                f"Add {' '.join(f'-p {name}=VALUE' for name in names)}"
            )


def template_node(value: Any, at: Place) -> TemplateNode:
    """Build a manifest's node. Errors in a Place point to it, and errors in plain data to `at`."""
    if isinstance(value, Place):
        at, value = value, value.node.value
        if isinstance(value, dict):
            value = {key: at[key] for key in value}
        elif isinstance(value, list):
            value = [at[index] for index in range(len(value))]
    if isinstance(value, dict):
        value = {key: template_node(item, at) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        value = [template_node(item, at) for item in value]
    elif isinstance(value, bool | int | float):
        value = str(value).lower()
    return TemplateNode(value, at.node.line, file=at.file, path=at.path)
