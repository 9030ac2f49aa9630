"""Label selectors, as a manifest writes them and as `-l` takes them."""

import re
from typing import Literal

from tidelog.shared.model.base import Labels, Value

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]

_NAME = r"[A-Za-z0-9](?:[-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"(?:[a-z0-9](?:[-.a-z0-9]{{0,251}}[a-z0-9])?/)?{_NAME}")
_VALUE = re.compile(rf"(?:{_NAME})?")
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_RULE = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"


def check_label(key: str, value: str = "") -> None:
    if not _KEY.fullmatch(key):
        raise ValueError(
            f"{key!r} is not a label's key: an optional DNS prefix and /, then {_RULE}"
        )
    if not _VALUE.fullmatch(value):
        raise ValueError(f"{value!r} is not a label's value: {_RULE}")


class Requirement(Value):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def matches(self, labels: Labels) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In" | "NotIn":
                return (value in self.values) == (self.operator == "In")
            case "Exists" | "DoesNotExist":
                return (value is not None) == (self.operator == "Exists")
            case "Gt" | "Lt":
                if value is None or not _INTEGER.fullmatch(value):
                    return False
                limit = int(self.values[0])
                return int(value) > limit if self.operator == "Gt" else int(value) < limit

    def __str__(self) -> str:
        key, values = self.key, ",".join(self.values)
        return {
            "In": f"{key} in ({values})",
            "NotIn": f"{key} notin ({values})",
            "Exists": key,
            "DoesNotExist": f"!{key}",
            "Gt": f"{key}>{values}",
            "Lt": f"{key}<{values}",
        }[self.operator]


class Selector(Value):
    match_labels: Labels = {}
    match_expressions: tuple[Requirement, ...] = ()

    def matches(self, labels: Labels) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )

    def __str__(self) -> str:
        equalities = (f"{key}={value}" for key, value in sorted(self.match_labels.items()))
        return ",".join((*equalities, *map(str, self.match_expressions)))


_TERM = re.compile(
    r"""\s*(?: !\s*(?P<absent>[^\s,=!<>()]+)
             | (?P<key>[^\s,=!<>()]+)
               (?: \s*(?P<sign>==|!=|[=<>])\s*(?P<value>[^\s,=!<>()]*)
                 | \s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\) )?
         )\s*(?:,(?!\s*$)|$)""",
    re.VERBOSE,
)
_OPERATORS: dict[str | None, Operator] = {
    None: "Exists",
    "=": "In",
    "==": "In",
    "in": "In",
    "!=": "NotIn",
    "notin": "NotIn",
    ">": "Gt",
    "<": "Lt",
}


def parse_selector(text: str) -> Selector:
    """Read `app=web,tier in (a,b),!canary`. The empty selector matches everything."""
    requirements, rest = [], text.strip()
    while rest:
        term = _TERM.match(rest)
        if term is None:
            raise ValueError(
                f"cannot read the selector at {rest!r}. Join terms such as "
                "k=v, k!=v, k in (a,b), k notin (a), k, !k or k>1 with commas"
            )
        requirements.append(_requirement(term))
        rest = rest[term.end() :]
    return Selector(match_expressions=tuple(requirements))


def _requirement(term: re.Match[str]) -> Requirement:
    key = term["absent"] or term["key"]
    operator = "DoesNotExist" if term["absent"] else _OPERATORS[term["sign"] or term["word"]]
    listed = term["value"] if term["sign"] else term["values"]
    values = () if listed is None else tuple(value.strip() for value in listed.split(","))
    for value in values or ("",):
        check_label(key, value)
    if operator in {"Gt", "Lt"} and not _INTEGER.fullmatch(values[0]):
        raise ValueError(f"{key}{term['sign']} needs a whole number, not {values[0]!r}")
    return Requirement(key, operator, values)
