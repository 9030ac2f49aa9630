"""Matches a template's regular expressions with RE2, which cannot backtrack exponentially."""

import re2  # type: ignore[import-untyped]

PATTERN_COST = 16_000
"""Charged to the template's budget, because compiling a pattern can take milliseconds."""

_QUIET = re2.Options()
_QUIET.log_errors = False
_QUIET.max_mem = 2**20


def matches(pattern: str, word: str) -> bool:
    """A pattern that RE2 cannot run, such as one that looks ahead, is not checked."""
    try:
        return bool(re2.fullmatch(pattern, word, _QUIET))
    except (re2.error, UnicodeError):
        return True
