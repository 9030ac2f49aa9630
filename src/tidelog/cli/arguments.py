"""Parses the positional arguments that verbs share: resources' names, and `KEY=VALUE`."""

from collections.abc import Sequence

import click

from tidelog.cli.client import Json


def terms(words: Sequence[str]) -> list[str]:
    """Turn `KIND[,KIND] [NAME...]` or `KIND/NAME...` into the API's `KIND` or `KIND/NAME` terms."""
    if not words:
        raise click.UsageError("Specify the resources, such as `pods`, `deploy web` or `asg/web`.")
    if "/" in words[0]:
        if bare := [word for word in words if "/" not in word]:
            raise click.UsageError(f"{bare[0]!r} has no kind. Write each resource as KIND/NAME.")
        return list(words)
    kinds, names = words[0].split(","), words[1:]
    return [f"{kind}/{name}" for kind in kinds for name in names] if names else kinds


def named(words: Sequence[str], kind: str | None = None) -> list[str]:
    """Like `terms`, but every resource needs a name. `kind` is the default for a bare name."""
    if kind and words and not (len(words) > 1 and _is_name_of_kind(words[0], kind)):
        return [word if "/" in word else f"{kind}/{word}" for word in words]
    found = terms(words) if words or not kind else []
    if not found or not all("/" in term for term in found):
        raise click.UsageError(f"Name a {kind}." if kind else "Give KIND NAME, or KIND/NAME.")
    return found


def _is_name_of_kind(word: str, kind: str) -> bool:
    from tidelog.shared.model.kinds import find_kind

    try:
        return "/" not in word and find_kind(word) is find_kind(kind)
    except ValueError:
        return False


def one(words: Sequence[str], kind: str | None = None) -> str:
    """Like `named`, for exactly one resource."""
    first, *others = named(words, kind)
    if others:
        raise click.UsageError(f"Name only one resource. {others[0]!r} is a second.")
    return first


def pod_or_workload(words: Sequence[str]) -> str:
    return one(words, "pod" if len(words) < 2 else None)


def pairs(given: Sequence[str], option: str) -> Json:
    """Parse `KEY=VALUE` arguments. Errors never quote a value, since it may be a secret."""
    found: Json = {}
    for number, text in enumerate(given, 1):
        key, sign, value = text.partition("=")
        if not sign or not key:
            raise click.UsageError(
                f"{option} takes KEY=VALUE, but value {number} is not in that form."
            )
        if key in found:
            raise click.UsageError(f"{option} gives {key!r} twice.")
        found[key] = value
    return found


def names_and_changes(words: Sequence[str]) -> tuple[list[str], Json]:
    """Separate names from `KEY=VALUE` and `KEY-`. A name never contains `=` or ends in `-`."""
    names = [word for word in words if "=" not in word and not word.endswith("-")]
    changes = pairs([word for word in words if "=" in word], "The command")
    for key in (word[:-1] for word in words if "=" not in word and word.endswith("-")):
        if changes.setdefault(key, None) is not None:
            raise click.UsageError(f"{key!r} cannot be both set and removed.")
    return names, changes


def is_single(found: Sequence[str]) -> bool:
    """Whether to print one resource as JSON, rather than `{"items": [...]}`."""
    return len(found) == 1 and "/" in found[0]
