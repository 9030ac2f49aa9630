"""Reads `KEY=VALUE` lines as kubectl and `docker run --env-file` do: a value is taken as it stands.

Any line may hold a secret, so a message names a line and never shows it.
"""

import os
import re

from tidelog.cli.terminal import Failure
from tidelog.shared.decoding import NotUnicode, decode_unicode

_LINE = re.compile(r"(?:export[ \t]+)?(?P<key>[-.A-Za-z_][-.\w]*)(?:=(?P<value>.*))?", re.ASCII)
_QUOTES = ('"', "'")
_CURLY_QUOTES = tuple("\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb")


def read_env_file(name: str, data: bytes) -> tuple[dict[str, str], list[str]]:
    """The file's values, and a warning for each that is probably not what was meant."""
    values: dict[str, str] = {}
    warnings = []
    for number, raw in enumerate(re.split(r"\r\n|\r|\n", _text_of(name, data)), 1):
        # Files that were joined have a byte-order mark in the middle.
        line, where = raw.lstrip("\ufeff").lstrip(), f"{name}:{number}"
        if not line or line.startswith("#"):
            continue
        key, value = _entry(where, line)
        if key in values:
            raise Failure(f"{where}: {key} is given twice. Remove one.")
        values[key] = value
        if mistake := _likely_mistake(value):
            warnings.append(
                f"{where}: the value of {key} keeps {mistake}. Remove it if that is not intended"
            )
    if not values:
        warnings.append(f"{name}: it has no KEY=VALUE line, so it adds nothing. Check the path")
    return values, warnings


def _text_of(name: str, data: bytes) -> str:
    try:
        text = decode_unicode(data)
    except NotUnicode as error:
        raise Failure(f"{name}:{error.line}: this is not UTF-8. Save the file as UTF-8.") from None
    if "\0" in text:
        raise Failure(f"{name}: this is not text in UTF-8. Save it as that, or use --from-file.")
    # MS-DOS ends a file with Ctrl-Z.
    return text.removesuffix("\x1a")


def _entry(where: str, line: str) -> tuple[str, str]:
    if not (match := _LINE.fullmatch(line if "=" in line else line.rstrip())):
        raise Failure(
            f"{where}: this is not KEY=VALUE. A key has letters, digits, '-', '_' and '.', "
            "no digit first, and no space before the =."
        )
    key, value = match["key"], match["value"]
    if value is None and key not in os.environ:
        raise Failure(f"{where}: there is no =, and the environment has no variable of that name.")
    if value is None:
        return key, os.environ[key]
    if value.startswith(_QUOTES) and value[0] not in value[1:]:
        raise Failure(
            f"{where}: a quote opens and does not close, but a value is one line. "
            "Give this one with --from-file or --from-literal."
        )
    return key, value


def _likely_mistake(value: str) -> str:
    if value.startswith(_QUOTES):
        return "its quotes"
    if value.startswith(_CURLY_QUOTES) or value.endswith(_CURLY_QUOTES):
        return "its curly quotes"
    if hidden := next((c for c in value if c != "\t" and not c.isprintable()), ""):
        return f"the invisible character U+{ord(hidden):04X}"
    if re.search(r"\s#", value):
        return "what looks like a comment"
    if value != value.strip():
        return "the space at its start or end"
    return ""
