"""Parses a condition into a tree. It covers the subset of expr-lang that Argo's users write."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches

MAX_TOKENS = 300
MAX_NESTING = 30

PREDICATES = ("all", "any", "none", "one", "count", "filter", "map")
"""Each takes a list, and an expression in which `#` is an item."""
AGGREGATES = ("max", "min", "sum", "mean")
"""Each takes a list, or several numbers."""
_ARGUMENTS = {
    **dict.fromkeys(("asInt", "asFloat", "int", "float", "abs", "len"), 1),
    **dict.fromkeys(("isNaN", "isInf", "isNil"), 1),
    **dict.fromkeys((*PREDICATES, "default"), 2),
    **dict.fromkeys(AGGREGATES),
}
_CONSTANTS = {"true": True, "false": False, "nil": None}
_KEYWORD_OPERATORS = {"or": "||", "and": "&&", "not": "!"}
_PRECEDENCE = {
    "||": 10,
    "&&": 15,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), 20),
    **dict.fromkeys(("in", "not in", "contains", "startsWith", "endsWith"), 20),
    **dict.fromkeys("+-", 30),
    **dict.fromkeys("*/%", 60),
    "??": 500,
}
_PREFIX_PRECEDENCE = {"!": 50, "-": 90, "+": 90}
_TOKEN = re.compile(
    r"""(?:\d+(?:_\d+)*(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?
    | "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*'
    | not\ in\b | [A-Za-z_]\w* | [=!<>]= | && | \|\| | \?\? | \?\.(?!\d) | \S""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class ConditionError(ValueError):
    pass


@dataclass(frozen=True)
class Constant:
    value: float | str | bool | None


@dataclass(frozen=True)
class Apply:
    """A call of an operator or function, or of `result`, `#`, `.` (member) or `[]` (list)."""

    name: str
    arguments: tuple["Tree", ...] = ()


Tree = Constant | Apply


def parse(text: str) -> Tree:
    """Raises ConditionError."""
    parser = _Parser(text)
    tree = parser.expression()
    parser.expect("")
    return tree


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = list(_tokens(text))[::-1]
        self._depth = 0
        self._in_predicate = False

    @property
    def _next(self) -> str:
        """The next token, or "" at the end of the input."""
        return self._tokens[-1] if self._tokens else ""

    def _take(self) -> str:
        return self._tokens.pop() if self._tokens else ""

    def _skip(self, token: str) -> bool:
        found = self._next == token
        if found:
            self._take()
        return found

    def expect(self, token: str) -> None:
        if not self._skip(token):
            hint = ". To compare, write ==" if self._next == "=" else ""
            raise ConditionError(f"expected {_show(token)} and found {_show(self._next)}{hint}")

    def expression(self, above: int = 0) -> Tree:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise ConditionError(f"it nests more than {MAX_NESTING} deep")
        tree = self._member_accesses(self._operand())
        while (
            _PRECEDENCE.get(operator := _KEYWORD_OPERATORS.get(self._next, self._next), 0) > above
        ):
            self._take()
            tree = Apply(operator, (tree, self.expression(_PRECEDENCE[operator])))
        if not above and self._skip("?"):
            then = self.expression()
            self.expect(":")
            tree = Apply("?:", (tree, then, self.expression()))
        self._depth -= 1
        return tree

    def _operand(self) -> Tree:
        if self._next == "." and self._in_predicate:
            return Apply("#")
        word = self._take()
        if precedence := _PREFIX_PRECEDENCE.get(operator := _KEYWORD_OPERATORS.get(word, word)):
            return Apply(operator, (self.expression(precedence),))
        if word == "(":
            return self._until(")")
        if word == "[":
            return Apply("[]", self._listed("]"))
        if word == "result" or (word == "#" and self._in_predicate):
            return Apply(word)
        return self._call(word) if word in _ARGUMENTS else _constant(word)

    def _member_accesses(self, tree: Tree) -> Tree:
        while self._next in {".", "?.", "["}:
            if (mark := self._take()) == "[":
                tree = Apply(".", (tree, self._until("]")))
            elif (name := self._take()).isidentifier():
                tree = Apply(mark, (tree, Constant(name)))
            else:
                raise ConditionError(f"expected a field's name and found {_show(name)}")
        return tree

    def _call(self, name: str) -> Tree:
        self.expect("(")
        if name in PREDICATES:
            items = self._until(",")
            outer, self._in_predicate = self._in_predicate, True
            test = self._until("}") if self._skip("{") else self.expression()
            self._in_predicate = outer
            self.expect(")")
            return Apply(name, (items, test))
        arguments, wanted = self._listed(")"), _ARGUMENTS[name]
        if not arguments or wanted not in {None, len(arguments)}:
            raise ConditionError(f"{name} takes {wanted or 'one or more'}, not {len(arguments)}")
        return Apply(name, arguments)

    def _until(self, end: str) -> Tree:
        tree = self.expression()
        self.expect(end)
        return tree

    def _listed(self, end: str) -> tuple[Tree, ...]:
        items: list[Tree] = []
        while not self._skip(end):
            if items:
                self.expect(",")
            items.append(self.expression())
        return tuple(items)


def _tokens(text: str) -> Iterator[str]:
    for number, found in enumerate(_TOKEN.finditer(text)):
        if number == MAX_TOKENS:
            raise ConditionError(f"it has more than {MAX_TOKENS} tokens")
        if found[0] in {"'", '"'}:
            raise ConditionError("a quote is never closed")
        yield found[0]


def _constant(token: str) -> Constant:
    if token in _CONSTANTS:
        return Constant(_CONSTANTS[token])
    if token.startswith(("'", '"')):
        return Constant(re.sub(r"(?s)\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), token[1:-1]))
    if re.match(r"\.?[0-9]", token):
        return Constant(float(token))
    if not token.isidentifier():
        raise ConditionError(f"expected a value and found {_show(token)}")
    near = get_close_matches(token[:40], ["result", *_CONSTANTS, *_ARGUMENTS], n=1)
    hint = f"Did you mean {near[0]}?" if near else "The measurement is `result`, and text is quoted"
    raise ConditionError(f"{_show(token)} is not known. {hint}")


def _show(token: str) -> str:
    return repr(token[:40]) if token else "the end"
