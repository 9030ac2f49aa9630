"""`--sort-by`."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import click

from tidelog.cli.client import Json
from tidelog.cli.terminal import Failure


def sorter(text: str | None) -> Callable[[Iterable[Json]], list[Json]]:
    """Sorts items by a path into the `object` of each. One that lacks the field comes first."""
    if not text:
        return list
    from tidelog.cli.output.templates import JsonPath

    try:
        path = JsonPath(text)
    except ValueError as error:
        raise click.BadParameter(f"{error}.", param_hint="--sort-by") from None

    def sort(items: Iterable[Json]) -> list[Json]:
        keyed = [([_order(value) for value in path.find(i["object"])], i) for i in items]
        if keyed and not any(key for key, _ in keyed):
            raise Failure(f"none of them has {text}. `-o json` shows their fields.")
        return [item for _, item in sorted(keyed, key=lambda pair: pair[0])]

    return sort


def _order(value: Any) -> tuple[int, Any]:
    """Numbers and quantities, such as 500m, go by size."""
    from tidelog.shared.model.common.quantity import parse_quantity

    if isinstance(value, int | float):
        return 0, value
    with suppress(ValueError):
        return 0, parse_quantity(str(value))
    return 1, str(value)
