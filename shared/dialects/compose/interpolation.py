"""Compose's `$NAME` and `${NAME:-default}`. No message shows a value, as it may be a secret."""

import re
from collections.abc import Mapping

from tidelog.shared.dialects.compose.nodes import Budget
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.values import refusal

_TOKEN = re.compile(
    r"\$(?:\$|(?P<bare>[A-Za-z_]\w*)|\{(?P<name>[A-Za-z_]\w*)(?P<operator>\}|:?[-+?])|\{)|[{}]",
    re.ASCII,
)
_MALFORMED = "has a ${ that is not ${NAME} or ${NAME:-default}. For a plain $, write $$"


class Interpolation:
    """Expands one text. Afterwards, `used_variable` says whether a variable's value is in it."""

    def __init__(self, at: Place, variables: Mapping[str, str], budget: Budget) -> None:
        self._at, self._variables, self._budget = at, variables, budget
        self._text, self._position = "", 0
        self.used_variable = False

    def expand(self, text: str) -> str:
        self._text, self._position = text, 0
        return self._read(depth=0, needed=True) if "$" in text else text

    def _read(self, depth: int, *, needed: bool) -> str:
        """Read to the end, or to the brace that closes a default. One not needed is only parsed."""
        if depth > (limit := self._budget.settings.max_file_depth):
            raise refusal(self._at, f"its variables nest over the limit of {limit} levels")
        parts, braces = [], 0
        while token := _TOKEN.search(self._text, self._position):
            parts.append(self._text[self._position : token.start()])
            self._position = token.end()
            if token[0] == "${":
                raise refusal(self._at, _MALFORMED)
            if token[0] == "}" and depth and not braces:
                return "".join(parts)
            if name := token["bare"] or token["name"]:
                parts.append(self._variable(name, token["operator"] or "}", depth, needed=needed))
            else:
                braces += {"{": 1, "}": -1}.get(token[0], 0)
                parts.append(token[0][0])
        if depth:
            raise refusal(self._at, _MALFORMED)
        return "".join(parts) + self._text[self._position :]

    def _variable(self, name: str, operator: str, depth: int, *, needed: bool) -> str:
        value = self._variables.get(name)
        is_set = bool(value) if operator.startswith(":") else value is not None
        if operator != "}":
            takes_argument = is_set == operator.endswith("+")
            start = self._position
            argument = self._read(depth + 1, needed=needed and takes_argument)
            if needed and takes_argument and operator.endswith("?"):
                reason = self._text[start : self._position - 1][:200]
                note = f" ({reason})" if reason else ""
                raise refusal(self._at, f"{name} is required{note}. Set it, such as in .env")
            if takes_argument or operator.endswith("+"):
                return argument if takes_argument else ""
        if not needed:
            return ""
        if value is None:
            # In an env file, what follows a stray $ is likely part of a password.
            variable = name if self._at.path else "a variable on this line"
            self._at.warn(f"{variable} is not set, so is empty. Set it, or write $$ for a plain $")
        self._budget.spend(len(value or ""), self._at)
        self.used_variable |= bool(value)
        return value or ""
