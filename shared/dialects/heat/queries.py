"""Parses the `query` of a Ceilometer or Gnocchi alarm. Only equality tests are supported."""

import re
from collections.abc import Iterator

from tidelog.shared.dialects.heat.parameters import decoded
from tidelog.shared.dialects.templates.evaluation import Data
from tidelog.shared.model.config.resources import SettingsSpec

_EQUALS = {"=", "==", "eq"}
_TERM = re.compile(r"""([-.\w]+) ?==? ?["']?([^"'\s]+)["']?""")


class UnsupportedQuery(Exception):
    """The query is more than a conjunction of equality tests."""


def terms(query: Data, settings: SettingsSpec) -> Iterator[tuple[str, str]]:
    match query:
        case str() if query.lstrip().startswith("{"):
            yield from terms(decoded(query, settings) or ["?"], settings)
        case str():
            yield from map(_term, filter(None, " ".join(query.split()).split(" and ")))
        case list():
            for item in query:
                yield from terms(item, settings)
        case dict() if "field" in query and query.get("op", "eq") == "eq":
            yield from _pairs({str(query["field"]): query.get("value")})
        case dict():
            for operator, operand in query.items():
                if operator in {"and", "\u2227"}:
                    yield from terms(operand, settings)
                elif operator in _EQUALS:
                    yield from _pairs(operand)
                else:
                    raise UnsupportedQuery


def _term(text: str) -> tuple[str, str]:
    if not (term := _TERM.fullmatch(text)):
        raise UnsupportedQuery
    return term[1], term[2]


def _pairs(operand: Data) -> Iterator[tuple[str, str]]:
    """Tests for null are dropped: they exclude deleted servers, which send no samples anyway."""
    if not isinstance(operand, dict):
        raise UnsupportedQuery
    for key, value in operand.items():
        if isinstance(value, list | dict):
            raise UnsupportedQuery
        if value is not None:
            yield key, value
