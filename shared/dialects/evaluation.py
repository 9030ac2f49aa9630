"""Working out a value that is written with a template's functions, and noting what it rests on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.syntax import Node
from tidelog.shared.manifests.values import Reported

T = TypeVar("T")
U = TypeVar("U")

Data = str | list["Data"] | dict[str, "Data"] | None
"""Numbers and booleans stay text until a field reads them. None leaves a field or an item out."""
Function = Callable[[Any, Place], Data | Place]
"""It gets the evaluator and its own argument, unevaluated, and may hand back a part of that."""

_STEP = 64
"""What one node costs of the budget, in bytes."""


class Gap(NamedTuple):
    """Something that a value rests on, and that keeps it from being used just anywhere."""

    kind: Literal["missing", "secret", "stand-in", "live"]
    """Nobody gave it; it must stay out of the log; it is made up, for a resource that is skipped;
    or only a running Tidelog knows it."""
    name: str
    """A parameter, an export, or a resource's attribute."""
    at: Place


class Unknown(Exception):
    """There is no value, and a missing gap says why."""


class TooLarge(Exception):
    pass


class Outcome(NamedTuple):
    at: Place
    """The value, with no function left in it. It is empty if anything is missing."""
    gaps: list[Gap]

    def names(self, *kinds: str) -> list[str]:
        return list(dict.fromkeys(gap.name for gap in self.gaps if gap.kind in kinds))

    @property
    def why_unusable(self) -> str:
        if names := self.names("missing", "stand-in", "live"):
            return f"there is no value for {', '.join(names)}"
        return f"it would put the secret value of {', '.join(self.names('secret'))} into the log"


class Budget:
    """A few lines of functions can double a text without end, as aliases can."""

    def __init__(self, size: int) -> None:
        self.size = self._left = size

    def spend(self, size: int) -> None:
        self._left -= size + _STEP
        if self._left < 0:
            raise TooLarge


class Evaluator:
    functions: ClassVar[Mapping[str, Function]] = {}

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._gaps: list[Gap] = []
        self._call_start = 0
        self._known: dict[object, tuple[Any, list[Gap]] | None] = {}

    def call_in(self, at: Place) -> tuple[str, Place] | None:
        """The function that a place calls, if any, and its argument."""
        if isinstance(value := at.node.value, dict) and len(value) == 1 and not at.node.quoted:
            (name,) = value
            if name in self.functions:
                return name, at[name]
        return None

    # For functions. These raise Unknown, and leave the gaps to whoever asked for the whole.

    def value(self, at: Place) -> Data:
        return plain(self._node(at))

    def text(self, at: Place) -> str:
        return as_text(self.value(at))

    def each(self, compute: Callable[[T], U], things: Iterable[T]) -> list[U]:
        """It carries on past what is unknown, so that one run names all that is missing."""
        results, complete = [], True
        for thing in things:
            try:
                results.append(compute(thing))
            except Unknown:
                complete = False
        if not complete:
            raise Unknown
        return results

    def join(self, parts: Sequence[str], separator: str = "") -> str:
        self.budget.spend(sum(map(len, parts)) + len(separator) * len(parts))
        return separator.join(parts)

    def note(self, gap: Gap) -> None:
        self._gaps.append(gap)
        if gap.kind == "missing":
            raise Unknown

    def rests_on(self, kind: str) -> bool:
        """Whether the function that is being called has met such a gap."""
        return any(gap.kind == kind for gap in self._gaps[self._call_start :])

    def once(self, what: str, compute: Callable[[], T], *, keep_secret: bool = True) -> T:
        """Compute something that is referred to by name, and so may be asked for in a circle."""
        if what not in self._known:
            self._known[what] = None
            outer, self._gaps = self._gaps, []
            result: object = Reported()
            try:
                result = compute()
            except (Unknown, Reported, ValueError) as error:
                result = error
            finally:
                gaps = {g[:2]: g for g in self._gaps if keep_secret or g.kind != "secret"}
                self._known[what], self._gaps = (result, list(gaps.values())), outer
        if (known := self._known[what]) is None:
            raise ValueError(f"{what} depends on itself. Break the cycle")
        self.budget.spend(len(known[1]))
        self._gaps += known[1]
        if isinstance(known[0], Exception):
            raise known[0].with_traceback(None)
        value: T = known[0]
        return value

    # For resources. These never raise Unknown.

    def evaluate(self, at: Place) -> Outcome:
        return self.attempt(at, lambda: replace(at, node=self._node(at)))

    def attempt(self, at: Place, compute: Callable[[], Place]) -> Outcome:
        outer, self._gaps = self._gaps, []
        try:
            found = compute()
        except Unknown:
            found = at.saying(None)
        except ValueError as error:
            at.error(str(error))
            raise Reported from None
        finally:
            gaps, self._gaps = self._gaps, outer
        return Outcome(found, gaps)

    def follow(self, at: Place) -> Place:
        """Evaluate only until it is a map, a list or a text. Its parts may still be functions."""
        outer, self._call_start = self._call_start, len(self._gaps)
        try:
            while call := self.call_in(at):
                self.budget.spend(0)
                result = self.functions[call[0]](self, call[1])
                if not isinstance(result, Place):
                    return Place(at.report, at.file, self.as_node(result, at.node.line), at.path)
                at = result
        except ValueError as error:
            secret = self.rests_on("secret")
            at.error("fails on a secret value, which is not shown" if secret else str(error))
            raise Reported from None
        finally:
            self._call_start = outer
        return at

    def as_node(self, data: Data, line: int) -> Node:
        self.budget.spend(len(data) if isinstance(data, str) else 0)
        if isinstance(data, list):
            return Node([self.as_node(item, line) for item in data], line, quoted=True)
        if isinstance(data, dict):
            return Node({k: self.as_node(v, line) for k, v in data.items()}, line, quoted=True)
        return Node(data, line, quoted=True)

    def _node(self, at: Place) -> Node:
        self.budget.spend(0)
        at = self.follow(at)
        value, line = at.node.value, at.node.line
        if at.node.quoted:  # Text, or a function's result, which is not evaluated again.
            return at.node
        if isinstance(value, list):
            items = self.each(lambda index: self._node(at[index]), range(len(value)))
            return Node([item for item in items if item.value is not None], line)
        if isinstance(value, dict):
            entries = zip(value, self.each(lambda key: self._node(at[key]), value), strict=True)
            return Node({key: node for key, node in entries if node.value is not None}, line)
        if value in {"True", "TRUE", "False", "FALSE"}:
            return Node(value.lower(), line)
        return Node(value, line)


def plain(node: Node) -> Data:
    if isinstance(node.value, list):
        return [plain(item) for item in node.value]
    if isinstance(node.value, dict):
        return {key: plain(item) for key, item in node.value.items()}
    return node.value


def as_text(data: Data) -> str:
    if isinstance(data, list | dict):
        shape = "a list" if isinstance(data, list) else "a map"
        raise ValueError(f"gets {shape} where it needs a single value")  # noqa: TRY004
    return data or ""


def as_list(data: Data) -> list[Data]:
    if not isinstance(data, list):
        raise ValueError("needs a list, and gets something else")  # noqa: TRY004
    return data


def arguments(at: Place, form: str, *counts: int) -> list[Place]:
    """A function's arguments, unevaluated. `form` shows how they are written."""
    if at.node.tag or not isinstance(at.node.value, list) or len(at.node.value) not in counts:
        raise ValueError(f"has the wrong arguments. Write {form}")
    return [at[index] for index in range(len(at.node.value))]
