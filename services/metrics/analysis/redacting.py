"""Redacts secrets from a server's response, including their common encodings."""

import html
import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

REDACTED = "[secret]"
MAX_NESTING = 50

_SHORTEST_PIECE = 8
"""Shorter parts of a URL, such as `api` or `status`, are ordinary words and are not redacted."""


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets: list[str] = []
        self._encodings: set[str] = set()
        self._pattern: re.Pattern[str] | None = None
        for secret in secrets:
            self.add(secret)

    def add(self, secret: str) -> None:
        self._secrets.append(secret)
        for piece in _pieces(secret.strip()):
            if piece:
                self._encodings |= _encodings(piece)
        if longest_first := sorted(self._encodings, key=len, reverse=True):
            self._pattern = re.compile("|".join(map(_pattern_with_escapes, longest_first)))

    def text(self, text: str) -> str:
        return self._pattern.sub(REDACTED, text) if self._pattern else text

    def data(self, value: Any, depth: int = 0) -> Any:
        """Redact JSON data, including keys and numbers. Raises ValueError if nested too deep."""
        if depth > MAX_NESTING:
            raise ValueError(f"its answer nests more than {MAX_NESTING} deep")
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


def _encodings(piece: str) -> set[str]:
    encoded = b64encode(piece.encode()).decode().rstrip("=")
    return {piece, unquote(piece), json.dumps(piece)[1:-1], html.escape(piece), encoded}


def _pattern_with_escapes(text: str) -> str:
    """A pattern for the text with any of its characters escaped, as in a URL or in JSON."""

    def character(plain: str) -> str:
        percent = "".join(f"%{byte:02x}" for byte in plain.encode())
        also = {" ": r"|\+", "/": r"|\\/"}.get(plain, "")
        return rf"(?:{re.escape(plain)}|(?i:{percent}|\\u{ord(plain):04x}){also})"

    return "".join(map(character, text))
