"""A template's own regular expressions. RE2 runs them, as Python's engine can take for ever."""

import re2  # type: ignore[import-untyped]

COST_OF_A_PATTERN = 16_000
"""Of a template's budget, as compiling a pattern can take milliseconds."""

_QUIET = re2.Options()
_QUIET.log_errors = False
_QUIET.max_mem = 2**20


def matches(pattern: str, word: str) -> bool:
    """A pattern that RE2 cannot run, such as one that looks ahead, is not checked."""
    try:
        return bool(re2.fullmatch(pattern, word, _QUIET))
    except (re2.error, UnicodeError):
        return True
