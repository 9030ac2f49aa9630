"""Keeps a secret's value out of what a server says back, in the spellings that servers use."""

import html
import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

REDACTED = "[secret]"
MOST_NESTING = 50

_SHORTEST_PIECE = 8
"""A shorter piece of a URL, such as `api` or `status`, is a word that an answer may need."""


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets: list[str] = []
        self._spellings: set[str] = set()
        self._pattern: re.Pattern[str] | None = None
        for secret in secrets:
            self.add(secret)

    def add(self, secret: str) -> None:
        self._secrets.append(secret)
        self._spellings.update(*map(_spellings, filter(None, _pieces(secret.strip()))))
        if longest_first := sorted(self._spellings, key=len, reverse=True):
            self._pattern = re.compile("|".join(map(_however_escaped, longest_first)))

    def text(self, text: str) -> str:
        return self._pattern.sub(REDACTED, text) if self._pattern else text

    def data(self, value: Any, depth: int = 0) -> Any:
        """JSON data, keys and numbers too. Raises ValueError if it nests too deep to be judged."""
        if depth > MOST_NESTING:
            raise ValueError(f"its answer nests more than {MOST_NESTING} deep")
        match value:
            case str():
                return self.text(value)
            case list():
                return [self.data(item, depth + 1) for item in value]
            case dict():
                return {self.text(key): self.data(item, depth + 1) for key, item in value.items()}
            case float() if any(_is_number(secret, value) for secret in self._secrets):
                return REDACTED
        return value


def _is_number(secret: str, number: float) -> bool:
    with suppress(ValueError):
        return float(secret) == number
    return False


def _pieces(secret: str) -> Iterator[str]:
    """A server that is given a URL, or `Bearer TOKEN`, may echo just a part of it."""
    yield secret
    with suppress(ValueError):
        url = urlsplit(secret)
        if url.scheme and url.netloc:
            yield url.password or ""
            if url.username:
                yield f"{unquote(url.username)}:{unquote(url.password or '')}"
            yield from re.findall(r"=([^&]{4,})", url.query)
    yield from re.findall(rf"[^\s/?&=#@:]{{{_SHORTEST_PIECE},}}", secret)


def _spellings(piece: str) -> set[str]:
    encoded = b64encode(piece.encode()).decode().rstrip("=")
    return {piece, unquote(piece), json.dumps(piece)[1:-1], html.escape(piece), encoded}


def _however_escaped(text: str) -> str:
    """A pattern for the text with any of its characters escaped, as in a URL or in JSON."""

    def character(plain: str) -> str:
        percent = "".join(f"%{byte:02x}" for byte in plain.encode())
        also = {" ": r"|\+", "/": r"|\\/"}.get(plain, "")
        return rf"(?:{re.escape(plain)}|(?i:{percent}|\\u{ord(plain):04x}){also})"

    return "".join(map(character, text))
