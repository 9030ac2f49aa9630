"""Reads `.env` and env files as Compose does. No message shows a line, as it may hold a secret.

python-dotenv 1.2 gives other values than Compose: it leaves `$NAME`, `$$` and `${NAME:+x}`
alone, reads `${NAME-x}` as empty, and expands variables inside single quotes.
"""

import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace

from tidelog.shared.decoding import NotUnicode, decode_unicode
from tidelog.shared.dialects.compose.interpolation import Interpolation
from tidelog.shared.dialects.compose.nodes import Budget
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.syntax import Node
from tidelog.shared.manifests.values import refusal

_BLANK = re.compile(r"(?:[\s\ufeff]|#.*)*+")
_KEY = re.compile(r"(?:export[ \t]+)?([-.\w\[\]]+)[ \t\xa0]*(?:([=:])[ \t\xa0]*|(?=\n|\Z))")
# `(?>X*)` stands for `X*+`, which Python before 3.11.5 gets wrong if X fails partway.
_VALUE = re.compile(r"""(["'])((?>(?:[^\\"']++|\\(?s:.)|(?!\1)["'])*))\1|(?!["']).*""")
_ESCAPE = re.compile(r'\\(?:[abfnrtv$"\\]|0[0-3][0-7]{2})')
_ESCAPES = dict(zip('abfnrtv"\\', '\a\b\f\n\r\t\v"\\', strict=True)) | {"$": "$$"}


def read_dotenv(
    file: Place, data: bytes, outer: Mapping[str, str], budget: Budget, *, raw: bool = False
) -> dict[str, str]:
    """Variables in values come from `outer`, or else from earlier lines. `raw` expands nothing."""
    budget.spend(len(data), file)
    text = _text_of(file, data)
    values: dict[str, str] = {}
    known = ChainMap(outer, values)  # type: ignore[arg-type]
    position, counted, line = 0, 0, 1
    while (blank := _BLANK.match(text, position)) and blank.end() < len(text):
        line, counted = line + text.count("\n", counted, blank.end()), blank.end()
        at = replace(file, node=Node(None, line))
        if not (key := _KEY.match(text, blank.end())):
            raise refusal(at, "this is not KEY=VALUE. A key has letters, digits, '-', '_' and '.'")
        name, position = key[1], key.end()
        if not key[2]:
            if name in outer:
                budget.spend(len(outer[name]), at)
                values[name] = outer[name]
        elif raw:
            end = text.index("\n", position)
            values[name], position = text[text.index(key[2], key.end(1)) + 1 : end], end
        elif value := _VALUE.match(text, position):
            values[name], position = _unquoted(value, Interpolation(at, known, budget)), value.end()
            if value[0].startswith(tuple("\u2018\u201c\u201e")):
                at.warn("this value keeps its curly quotes. Retype them if that is not intended")
        else:
            raise refusal(at, "a quote opens on this line and never closes. Close it")
    return values


def _text_of(file: Place, data: bytes) -> str:
    try:
        text = decode_unicode(data)
    except NotUnicode as error:
        at = replace(file, node=Node(None, error.line))
        raise refusal(at, "this line is not UTF-8 text. Save the file as UTF-8") from None
    if "\0" in text:
        raise refusal(file, "this is not text. Save the file as UTF-8")
    return re.sub(r"\r\n?", "\n", text) + "\n"


def _unquoted(value: re.Match[str], interpolation: Interpolation) -> str:
    if value[1] == "'":
        return value[2].replace("\\'", "'")
    if value[1] == '"':
        return interpolation.expand(_ESCAPE.sub(_unescaped, value[2]))
    return interpolation.expand(value[0].partition(" #")[0].rstrip())


def _unescaped(escape: re.Match[str]) -> str:
    return _ESCAPES.get(escape[0][1]) or chr(int(escape[0][1:], 8))
