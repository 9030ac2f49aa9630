"""What the shell offers for a word: kinds, and the names of live resources."""

from collections.abc import Sequence

import click

from tidelog.cli.client import Client
from tidelog.shared.model.kinds import KINDS

_SILENCE_SECONDS = 2


def suggest(
    before: Sequence[str], typed: str, kind: str | None, namespace: str | None
) -> list[str]:
    if "/" in typed:
        word = typed.partition("/")[0]
        offers = [f"{word}/{name}" for name in _names(word, namespace)]
    elif kind or (before and "/" not in before[0]):
        offers = [name for name in _names(kind or before[0], namespace) if name not in before]
    else:
        offers = [word for each in KINDS.values() for word in (each.plural, *each.short_names[:1])]
    return sorted(offer for offer in set(offers) if offer.startswith(typed))


def _names(kind: str, namespace: str | None) -> list[str]:
    query = {"resource": kind, "namespace": namespace, "view": "row"}
    try:
        rows = Client(patience=0).get("resources", query, silence=_SILENCE_SECONDS)["items"]
    except click.ClickException:
        return []
    # The shell puts an offer on the command line as it is, so it must not need quoting.
    return [row["name"] for row in rows if all(c.isalnum() or c in "-_." for c in row["name"])]
