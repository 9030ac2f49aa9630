"""How two JSON values differ."""

from collections.abc import Iterator
from typing import Any


def changes(old: Any, new: Any, path: str = "") -> Iterator[dict[str, Any]]:
    """A `{field, from, to}` for each leaf that differs. What is missing on one side is null."""
    if old == new:
        return
    if isinstance(old or {}, dict) and isinstance(new or {}, dict) and (old or new):
        before, after = old or {}, new or {}
        for key in before | after:
            yield from changes(before.get(key), after.get(key), f"{path}.{key}" if path else key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (one, other) in enumerate(zip(old, new, strict=True)):
            yield from changes(one, other, f"{path}[{index}]")
    else:
        yield {"field": path, "from": old, "to": new}
