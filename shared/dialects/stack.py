"""What a template becomes: manifests, whose nodes stand for the template's own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tidelog.shared.dialects.evaluation import Budget, Gap, Outcome
from tidelog.shared.manifests.diagnostics import Borrowed, Place
from tidelog.shared.manifests.values import Reported
from tidelog.shared.model.config.resources import SettingsSpec
from tidelog.shared.model.config.stack import Member, Output, StackSpec

_COST_OF_A_MANIFEST = 2000

Fields = dict[str, Any]
"""Part of a manifest. A value is a Place of the template, or plain data that may hold those."""


class Manifest(NamedTuple):
    kind: str
    at: Place
    retained: bool


@dataclass
class Stack:
    name: str
    at: Place
    given: Mapping[str, str] = field(repr=False)
    """What -p said."""
    exports: Mapping[str, str]
    """Those of the namespace's other stacks."""
    settings: SettingsSpec
    files: Mapping[str, bytes] = field(repr=False)
    """All that came with the template, by path."""

    format: str = ""
    description: str = ""
    parameters: dict[str, str] = field(default_factory=dict)
    """As they may be shown."""
    outputs: dict[str, Output] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    manifests: list[Manifest] = field(default_factory=list, repr=False)
    accepts: set[str] = field(default_factory=set)
    """The names that -p may give."""
    missing: list[Gap] = field(default_factory=list)
    """What is needed and was not given."""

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
        self.budget.spend(_COST_OF_A_MANIFEST)
        metadata = {"name": name, **body.get("metadata", {})}
        node = borrow({**body, "metadata": metadata}, at)
        self.manifests.append(Manifest(kind, Place(at.report, at.file, node, at.path), retained))

    def require(self, outcome: Outcome) -> None:
        self.missing += (gap for gap in outcome.gaps if gap.kind == "missing")

    @contextmanager
    def one_resource(self) -> Iterator[None]:
        """A missing value reads as empty, so whatever else is then said of the resource is void."""
        report, missing = self.at.report, len(self.missing)
        lists: list[list[Any]] = [report.errors, report.warnings, self.manifests]
        lengths = [len(each) for each in lists]
        with suppress(Reported):
            yield
        if len(self.missing) > missing:
            for each, length in zip(lists, lengths, strict=True):
                del each[length:]

    def report_missing(self) -> None:
        gaps = {gap.name: gap for gap in reversed(self.missing)}.values()
        if ordered := sorted(gaps, key=lambda gap: (gap.at.file, gap.at.node.line)):
            names = [g.name if g.name.isprintable() else repr(g.name) for g in ordered]
            first, it = ordered[0].at, "it" if len(names) == 1 else "them"
            Place(first.report, first.file, first.node).error(
                f"there is no value for {', '.join(names)}, and what Tidelog runs depends on {it}. "
                f"Add {' '.join(f'-p {name}=VALUE' for name in names)}"
            )


def borrow(value: Any, at: Place) -> Borrowed:
    """A manifest's node. Plain data is blamed on `at`, and a Place on itself."""
    if isinstance(value, Place):
        at, value = value, value.node.value
        if isinstance(value, dict):
            value = {key: at[key] for key in value}
        elif isinstance(value, list):
            value = [at[index] for index in range(len(value))]
    if isinstance(value, dict):
        value = {key: borrow(item, at) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        value = [borrow(item, at) for item in value]
    elif isinstance(value, bool | int | float):
        value = str(value).lower()
    return Borrowed(value, at.node.line, file=at.file, path=at.path)
