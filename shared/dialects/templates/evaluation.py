"""Evaluates a template's intrinsic functions, and tracks the caveats of each value."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.syntax import Node
from tidelog.shared.manifests.values import AlreadyReported

T = TypeVar("T")
U = TypeVar("U")

Data = str | list["Data"] | dict[str, "Data"] | None
"""An evaluated value. Numbers and booleans stay strings. None omits a field or a list item."""
Function = Callable[[Any, Place], Data | Place]
"""An intrinsic function.

It gets the evaluator and its unevaluated argument, and returns a value or, as Fn::If does, a part
of the argument to be evaluated next.
"""

_NODE_COST = 64
"""The cost of evaluating one node, in bytes of the budget."""


class Caveat(NamedTuple):
    """Something that a value depends on, and that restricts where the value can be used."""

    kind: Literal["missing", "secret", "placeholder", "live"]
    """missing: the user gave no value.

    secret: it must stay out of the log. placeholder: it is made up, as its resource is skipped.
    live: it is known only once the stack is running.
    """
    name: str
    """A parameter, an export, or a resource's attribute."""
    at: Place


class Unknown(Exception):
    """The value cannot be computed. A "missing" caveat has been recorded to say why."""


class TooLarge(Exception):
    pass


class Evaluated(NamedTuple):
    at: Place
    """The value, with no function left in it. It is empty if anything is missing."""
    caveats: list[Caveat]

    def names(self, *kinds: str) -> list[str]:
        return list(dict.fromkeys(caveat.name for caveat in self.caveats if caveat.kind in kinds))

    @property
    def why_unusable(self) -> str:
        if names := self.names("missing", "placeholder", "live"):
            return f"there is no value for {', '.join(names)}"
        return f"it would put the secret value of {', '.join(self.names('secret'))} into the log"


class Budget:
    """Limits the work of evaluation. Like YAML aliases, functions can expand exponentially."""

    def __init__(self, size: int) -> None:
        self.size = self._left = size

    def spend(self, size: int) -> None:
        self._left -= size + _NODE_COST
        if self._left < 0:
            raise TooLarge


class Evaluator:
    functions: ClassVar[Mapping[str, Function]] = {}

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._caveats: list[Caveat] = []
        self._call_start = 0
        self._known: dict[object, tuple[Any, list[Caveat]] | None] = {}

    def call_in(self, at: Place) -> tuple[str, Place] | None:
        """The function that a place calls, if any, and its argument."""
        if isinstance(value := at.node.value, dict) and len(value) == 1 and not at.node.quoted:
            (name,) = value
            if name in self.functions:
                return name, at[name]
        return None

    # Used by intrinsic functions. These raise Unknown, and `attempt` collects the caveats.

    def value(self, at: Place) -> Data:
        return to_data(self._node(at))

    def text(self, at: Place) -> str:
        return as_text(self.value(at))

    def each(self, compute: Callable[[T], U], things: Iterable[T]) -> list[U]:
        """Like `map`, but continues after Unknown, so one run reports all missing values."""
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

    def note(self, caveat: Caveat) -> None:
        self._caveats.append(caveat)
        if caveat.kind == "missing":
            raise Unknown

    def depends_on(self, kind: str) -> bool:
        """Whether the arguments of the current function call have a caveat of this kind."""
        return any(caveat.kind == kind for caveat in self._caveats[self._call_start :])

    def memoize(self, what: str, compute: Callable[[], T], *, keep_secret: bool = True) -> T:
        """Compute a named value once, cache it with its caveats, and detect circular references."""
        if what not in self._known:
            self._known[what] = None
            outer, self._caveats = self._caveats, []
            result: object = AlreadyReported()
            try:
                result = compute()
            except (Unknown, AlreadyReported, ValueError) as error:
                result = error
            finally:
                caveats = {g[:2]: g for g in self._caveats if keep_secret or g.kind != "secret"}
                self._known[what], self._caveats = (result, list(caveats.values())), outer
        if (known := self._known[what]) is None:
            raise ValueError(f"{what} depends on itself. Break the cycle")
        self.budget.spend(len(known[1]))
        self._caveats += known[1]
        if isinstance(known[0], Exception):
            raise known[0].with_traceback(None)
        value: T = known[0]
        return value

    # Used by resources. These never raise Unknown.

    def evaluate(self, at: Place) -> Evaluated:
        return self.attempt(at, lambda: replace(at, node=self._node(at)))

    def attempt(self, at: Place, compute: Callable[[], Place]) -> Evaluated:
        outer, self._caveats = self._caveats, []
        try:
            found = compute()
        except Unknown:
            found = at.with_value(None)
        except ValueError as error:
            at.error(str(error))
            raise AlreadyReported from None
        finally:
            caveats, self._caveats = self._caveats, outer
        return Evaluated(found, caveats)

    def follow(self, at: Place) -> Place:
        """Evaluate the outermost calls only. The resulting map or list may still contain calls."""
        outer, self._call_start = self._call_start, len(self._caveats)
        try:
            while call := self.call_in(at):
                self.budget.spend(0)
                result = self.functions[call[0]](self, call[1])
                if not isinstance(result, Place):
                    return Place(at.report, at.file, self.as_node(result, at.node.line), at.path)
                at = result
        except ValueError as error:
            secret = self.depends_on("secret")
            at.error("fails on a secret value, which is not shown" if secret else str(error))
            raise AlreadyReported from None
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


def to_data(node: Node) -> Data:
    if isinstance(node.value, list):
        return [to_data(item) for item in node.value]
    if isinstance(node.value, dict):
        return {key: to_data(item) for key, item in node.value.items()}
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
