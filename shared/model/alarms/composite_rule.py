"""A composite alarm's rule, such as `ALARM(busy) AND NOT ALARM("deploying")`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

MOST_CHARACTERS, MOST_ELEMENTS, MOST_MEMBERS, MOST_LEVELS = 10_240, 500, 100, 50

_TOKEN = re.compile(
    r"""(?P<state>ALARM|OK|INSUFFICIENT_DATA) \s* \( \s* (?P<quote>["']?)
        (?:arn:[-\w]+:cloudwatch:[-\w]*:\d*:alarm:)? (?P<name>[-.\w]+) (?P=quote) \s* \)
      | \w+ | \S""",
    re.VERBOSE | re.ASCII,
)


@dataclass(frozen=True)
class InState:
    name: str
    state: str


@dataclass(frozen=True)
class Not:
    part: "Rule"


@dataclass(frozen=True)
class Joined:
    word: str
    parts: tuple["Rule", ...]


Rule = bool | InState | Not | Joined


def holds(rule: Rule, states: Mapping[str, str]) -> tuple[bool, set[str]]:
    """Whether the rule is true, and the alarms that determine that result."""
    match rule:
        case bool():
            return rule, set()
        case InState():
            return states[rule.name] == rule.state, {rule.name}
        case Not():
            value, names = holds(rule.part, states)
            return not value, names
        case Joined():
            parts = [holds(part, states) for part in rule.parts]
            whole = (all if rule.word == "AND" else any)(value for value, _ in parts)
            return whole, {name for value, names in parts if value == whole for name in names}


@lru_cache(4096)
def members(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(token["name"] for token in _TOKEN.finditer(text) if token["name"]))


@lru_cache(4096)
def parse(text: str) -> Rule:
    """NOT binds tightest, then AND, then OR. Raises ValueError with what is wrong, and where."""
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f"is over {MOST_CHARACTERS:,} characters. Split it into several alarms")
    tokens = list(_TOKEN.finditer(text))
    elements = sum(token[0] not in {"AND", "OR", "NOT"} for token in tokens)
    if elements > MOST_ELEMENTS or len(members(text)) > MOST_MEMBERS:
        raise ValueError(
            f"may have {MOST_MEMBERS} alarms and {MOST_ELEMENTS} terms and brackets at most. "
            "Split it into several alarms"
        )
    parser = _Parser(iter(tokens))
    rule = parser.joined("OR", 0)
    if parser.token:
        raise parser.unexpected("AND or OR")
    return rule


class _Parser:
    def __init__(self, tokens: Iterator[re.Match[str]]) -> None:
        self._rest = tokens
        self.token = next(tokens, None)

    def joined(self, word: str, depth: int) -> Rule:
        parts: list[Rule] = []
        while not parts or self._take(word):
            parts.append(self.joined("AND", depth) if word == "OR" else self._term(depth))
        return Joined(word, tuple(parts)) if len(parts) > 1 else parts[0]

    def _term(self, depth: int) -> Rule:
        if depth > MOST_LEVELS:
            raise ValueError(f"is nested over {MOST_LEVELS} levels deep. Flatten it")
        if self._take("NOT"):
            return Not(self._term(depth + 1))
        if self._take("("):
            rule = self.joined("OR", depth + 1)
            if not self._take(")"):
                raise self.unexpected("AND, OR or )")
            return rule
        token = self.token
        if not token or not (token["name"] or token[0] in {"TRUE", "FALSE"}):
            raise self.unexpected("ALARM(name), OK(name), INSUFFICIENT_DATA(name), TRUE or FALSE")
        self._take(token[0])
        return InState(token["name"], token["state"]) if token["name"] else token[0] == "TRUE"

    def _take(self, word: str) -> bool:
        if self.token is None or self.token[0] != word:
            return False
        self.token = next(self._rest, None)
        return True

    def unexpected(self, wanted: str) -> ValueError:
        if self.token is None:
            return ValueError(f"ends too soon. Add {wanted}")
        start = self.token.start()
        found = self.token.string[start : start + 30]
        return ValueError(f"cannot be read at character {start + 1}, {found!r}. Write {wanted}")
