"""A template's own regular expressions."""

import re


def matches(pattern: str, word: str) -> bool:
    """A pattern that Python cannot read is not checked."""
    try:
        return bool(re.fullmatch(pattern, word))
    except (re.error, OverflowError):
        return True
