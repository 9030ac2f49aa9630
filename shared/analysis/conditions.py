"""Evaluates a successCondition or failureCondition, in a bounded number of steps.

As in Argo, any ordering with NaN is false and `all` is true of an empty list. Such a verdict can
mislead, so an evaluation also records whether it met NaN or missing data, and whether the condition
explicitly tested for that.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, Literal, TypeVar

from tidelog.shared.analysis.syntax import (
    AGGREGATES,
    PREDICATES,
    Apply,
    ConditionError,
    Constant,
    Tree,
    parse,
)

MAX_STEPS = 200_000

T = TypeVar("T")
Gap = Literal["NaN", "no data"]

_TYPES = {bool: "true or false", float: "a number", str: "text", list: "a list", dict: "an object"}
_TO_A_NUMBER: dict[type, str] = {list: ". Add [0] for its first", str: ". Convert it with asFloat"}
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TEXT_TESTS: dict[str, Callable[[str, str], bool]] = {
    "contains": operator.contains,
    "startsWith": str.startswith,
    "endsWith": str.endswith,
}
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a / b if b else a * math.copysign(math.inf, b),
    "%": lambda a, b: math.fmod(a, b) if b and math.isfinite(a) else math.nan,
}
_EMPTY_LITERALS = (Constant(None), Apply("[]"))


class Evaluation:
    """Evaluates conditions against one result, which is JSON data whose numbers are all floats."""

    def __init__(self, result: Any) -> None:
        self._result = result
        self._steps = 0
        self._met: set[Gap] = set()
        self._tested: set[Gap] = set()
        if result is None or result in ([], {}):
            self._met.add("no data")
        elif all(map(_is_nan, result if isinstance(result, list) else [result])):
            self._met.add("NaN")

    @property
    def gap(self) -> Gap | None:
        """NaN or missing data that the conditions so far have met but did not test for."""
        return min(self._met - self._tested, default=None)

    def holds(self, condition: str) -> bool:
        """Raises ConditionError."""
        return _expect(bool, self.value(parse(condition)), "a condition")

    def value(self, tree: Tree, item: Any = None) -> Any:
        value = tree.value if isinstance(tree, Constant) else self._apply(tree, item)
        self._spend(1 + len(value) // 100 if isinstance(value, str) else 1)
        return value

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise ConditionError(f"it takes more than {MAX_STEPS:,} steps")

    def _apply(self, tree: Apply, item: Any) -> Any:  # noqa: PLR0911 - a case for each form
        """Evaluate the special forms, which short-circuit or do not evaluate every argument."""
        name = tree.name
        match name, tree.arguments:
            case "result", _:
                return self._result
            case "#", _:
                return item
            case "&&" | "||", (left, right):
                first = _expect(bool, self.value(left, item), name)
                short_circuits = first if name == "||" else not first
                return first if short_circuits else _expect(bool, self.value(right, item), name)
            case "?:", (test, then, otherwise):
                return self.value(
                    then if _expect(bool, self.value(test, item), "?") else otherwise, item
                )
            case "??", (left, right):
                value = self.value(left, item)
                return self.value(right, item) if self._test("no data", value is None) else value
            case "isNil", (argument,):
                missing = self._result is None or self.value(argument, item) is None
                return self._test("no data", missing)
            # As in Argo, it looks at the whole result, whatever it is given.
            case "default", (_, fallback):
                missing = self._test("no data", self._result is None)
                return self.value(fallback, item) if missing else self._result
            case _, (items, test) if name in PREDICATES:
                return self._apply_predicate(
                    name, self._items(items, self.value(items, item), name), test
                )
            case _, trees:
                return self._call(name, trees, [self.value(each, item) for each in trees])

    def _call(self, name: str, trees: tuple[Tree, ...], values: list[Any]) -> Any:  # noqa: PLR0911
        match name, values:
            case "[]", _:
                return values
            case "?.", [None, _]:
                return None
            case "." | "?.", [whole, key]:
                return _member(whole, key)
            case "len", [str() | list() | dict() as whole]:
                self._test("no data", not whole and _is_data(trees[0]))
                return float(len(whole))
            case "isNaN", [number]:
                return self._test("NaN", math.isnan(_expect(float, number, name)))
            case _, [list() as items] if name in AGGREGATES:
                return _aggregate(name, self._items(trees[0], items, name))
            case _ if name in AGGREGATES:
                return _aggregate(name, values)
            case _, [left, right] if name in _ARITHMETIC:
                return _calculate(name, left, right)
            case _, [left, right]:
                self._note_gaps(trees, left, right)
                return self._compare(name, left, right)
            case _:
                return _convert(name, values[0])

    def _test(self, gap: Gap, found: bool) -> bool:
        if found:
            self._tested.add(gap)
        return found

    def _items(self, tree: Tree, value: Any, operation: str) -> list[Any]:
        items = _expect(list, value, operation)
        self._spend(len(items))
        if not items and _is_data(tree):
            self._met.add("no data")
        return items

    def _apply_predicate(self, name: str, items: list[Any], test: Tree) -> Any:
        if name == "map":
            return [self.value(test, item) for item in items]
        kept = [item for item in items if _expect(bool, self.value(test, item), name)]
        return {
            "all": len(kept) == len(items),
            "any": bool(kept),
            "none": not kept,
            "one": len(kept) == 1,
            "count": float(len(kept)),
            "filter": kept,
        }[name]

    def _note_gaps(self, trees: tuple[Tree, ...], left: Any, right: Any) -> None:
        if _is_nan(left) or _is_nan(right):
            self._met.add("NaN")
        if any(tree in _EMPTY_LITERALS for tree in trees):
            self._test("no data", left in (None, []) and right in (None, []))
        elif left is None or right is None:
            self._met.add("no data")

    def _compare(self, name: str, left: Any, right: Any) -> bool:
        if name in {"==", "!="}:
            return self._equal(*_comparable(left, right, name)) == (name == "==")
        if name in {"in", "not in"}:
            among = list(right) if isinstance(right, dict) else _expect(list, right, name)
            self._spend(len(among))
            return any(self._equal(*_comparable(left, e, name)) for e in among) == (name == "in")
        if name in _TEXT_TESTS:
            return _TEXT_TESTS[name](_expect(str, left, name), _expect(str, right, name))
        kind: type[Any] = str if isinstance(left, str) and isinstance(right, str) else float
        return bool(_ORDERINGS[name](_expect(kind, left, name), _expect(kind, right, name)))

    def _equal(self, left: Any, right: Any) -> bool:
        """Unlike in Python, true is not 1."""
        self._spend(1 + len(left) if isinstance(left, dict) else 1)
        if type(left) is not type(right):
            return False
        if isinstance(left, dict):
            return left.keys() == right.keys() and all(self._equal(left[k], right[k]) for k in left)
        if isinstance(left, list):
            return len(left) == len(right) and all(map(self._equal, left, right))
        return bool(left == right)


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _is_data(tree: Tree) -> bool:
    """Whether it is part of the raw result. An empty list from `filter` is not missing data."""
    return isinstance(tree, Apply) and tree.name in {"result", "#", ".", "?."}


def _expect(kind: type[T], value: Any, operation: str) -> T:
    if not isinstance(value, kind):
        hint = _TO_A_NUMBER.get(type(value), "") if kind is float else ""
        found = _TYPES.get(type(value), "nil")
        raise ConditionError(f"{operation} needs {_TYPES[kind]}, and got {found}{hint}")
    return value


def _comparable(left: Any, right: Any, operation: str) -> tuple[Any, Any]:
    """A list never equals a number, so a forgotten `[0]` could pass any canary."""
    if {type(left), type(right)} == {list, float}:
        return _expect(float, left, operation), _expect(float, right, operation)
    return left, right


def _member(whole: Any, key: Any) -> Any:
    if isinstance(key, str):
        return _expect(dict, whole, f"the field {key[:40]!r}").get(key)
    items, index = _expect(list, whole, "an index"), _expect(float, key, "an index")
    if not (index.is_integer() and -len(items) <= index < len(items)):
        raise ConditionError(f"there is no item {index:g} in a list of {len(items)}")
    return items[int(index)]


def _calculate(name: str, left: Any, right: Any) -> float | str:
    if name == "+" and isinstance(left, str):
        return left + _expect(str, right, name)
    return _ARITHMETIC[name](_expect(float, left, name), _expect(float, right, name))


def _aggregate(name: str, items: list[Any]) -> float:
    numbers = [_expect(float, item, name) for item in items]
    if not numbers and name != "sum":
        raise ConditionError(f"an empty list has no {name}")
    if name in {"max", "min"}:
        if any(map(math.isnan, numbers)):
            return math.nan
        return max(numbers) if name == "max" else min(numbers)
    # The built-in sum rounds differently between Python versions, and replay must be exact.
    total = reduce(operator.add, numbers, 0.0)
    return total if name == "sum" else total / len(numbers)


def _convert(name: str, value: Any) -> Any:
    """The operators and functions of one argument."""
    if name == "!":
        return not _expect(bool, value, name)
    if name == "len":
        return _expect(list, value, name)
    if name in {"asInt", "int", "asFloat", "float"} and isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            raise ConditionError(f"{name} cannot read {value[:40]!r} as a number") from None
    number = _expect(float, value, name)
    if name in {"asInt", "int"}:
        return math.modf(number)[1]
    return {"-": -number, "abs": abs(number), "isInf": math.isinf(number)}.get(name, number)
