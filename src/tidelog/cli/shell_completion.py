"""Shell completion of kinds, and of the names of existing resources."""

from collections.abc import Sequence

import click

from tidelog.cli.client import Client
from tidelog.shared.model.kinds import KINDS

_TIMEOUT_SECONDS = 2


def suggest(
    before: Sequence[str], typed: str, kind: str | None, namespace: str | None
) -> list[str]:
    if "/" in typed:
        word = typed.partition("/")[0]
        candidates = [f"{word}/{name}" for name in _names(word, namespace)]
    elif kind or (before and "/" not in before[0]):
        candidates = [name for name in _names(kind or before[0], namespace) if name not in before]
    else:
        candidates = [
            word for each in KINDS.values() for word in (each.plural, *each.short_names[:1])
        ]
    return sorted(candidate for candidate in set(candidates) if candidate.startswith(typed))


def _names(kind: str, namespace: str | None) -> list[str]:
    query = {"resource": kind, "namespace": namespace, "view": "row"}
    try:
        rows = Client(retry_seconds=0).get("resources", query, timeout=_TIMEOUT_SECONDS)["items"]
    except click.ClickException:
        return []
    # The shell inserts a candidate unquoted, so skip any name that would need quoting.
    return [row["name"] for row in rows if all(c.isalnum() or c in "-_." for c in row["name"])]
