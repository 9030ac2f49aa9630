"""Turning the bytes of a user's file into text. Every reader of files comes here."""

import json
import math

# Latin-1 differs from Windows-1252 in little but accepting the five bytes that it leaves undefined.
_LEGACY_ENCODINGS = ("cp1252", "latin_1")


class NotUnicode(ValueError):
    def __init__(self, line: int) -> None:
        super().__init__(f"line {line} is not UTF-8")
        self.line = line


def unicode_encoding(start: bytes) -> str:
    """The name of the Unicode encoding that a file is in, from its first four bytes."""
    return json.detect_encoding(start)


def decode_unicode(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, and raise NotUnicode for anything else.

    This is for manifests, scripts and env files. They may hold passwords, which a wrong guess at
    a legacy encoding would silently change.
    """
    try:
        return data.decode(unicode_encoding(data))
    except UnicodeDecodeError as error:
        raise NotUnicode(error.object.count(b"\n", 0, error.start) + 1) from None


def decode_csv(data: bytes) -> str | None:
    """Decode what a spreadsheet saves: UTF-8, UTF-16 or Windows-1252. None if it is not text."""
    from charset_normalizer import from_bytes  # noqa: PLC0415 - it would slow the CLI's start

    # Left to guess among all the UTF-16s, it takes some short Windows-1252 files for one of them.
    encodings = [unicode_encoding(data).removesuffix("-sig"), *_LEGACY_ENCODINGS]
    # The library ranks candidates by how much a sample looks like prose, which a table does not.
    # With a tiny sample and no threshold, what counts is whether the whole file decodes.
    matches = from_bytes(data, steps=1, chunk_size=16, threshold=math.inf, cp_isolation=encodings)
    best = matches.best()
    return None if best is None else str(best)
