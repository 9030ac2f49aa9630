"""One walk that reads any struct from a manifest, and one that writes it back.

A field is read by its type, unless `rules` gives it a reader. The walk carries on past a fault, so
that one run reports them all; only a check of several fields waits until each of them can be read.
"""

from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from msgspec import Struct, structs

from tidelog.shared.manifests import values
from tidelog.shared.manifests.diagnostics import Place, nearest
from tidelog.shared.manifests.values import Reader, Reported, read

S = TypeVar("S", bound=Struct)


@dataclass(frozen=True)
class _Rules:
    readers: dict[str, Reader[Any]]
    others: dict[str, Reader[None]]
    finish: Callable[[Any, Place], Any] | None
    secret: bool


_RULES: dict[type, _Rules] = {}


def rules(
    struct: type[S],
    readers: dict[str, Reader[Any]] | None = None,
    *,
    others: dict[str, Reader[None]] | None = None,
    finish: Callable[[S, Place], S | None] | None = None,
    secret: bool = False,
) -> None:
    """Say what a struct's types do not. Its subclasses inherit `readers` and `others`.

    `readers` are for fields that take less, or more, than their type. `others` are upstream's
    fields that the struct lacks. `finish` checks the whole, and may return one to use instead.
    A `secret` struct's unknown fields are not named, as they may be pieces of its values.
    """
    _RULES[struct] = _Rules(readers or {}, others or {}, finish, secret)


def quiet(names: str) -> dict[str, Reader[None]]:
    """Fields that a server sets, or that ask for nothing."""
    return dict.fromkeys(names.split(), lambda _: None)


def ignored(names: str, why: str, *, unless: object = None) -> dict[str, Reader[None]]:
    """Fields that get a warning, unless they are empty or say what Tidelog does anyway."""

    def warn(at: Place) -> None:
        if _asks_for_something(at, unless):
            at.warn(f"is ignored: {why}. Remove it to silence this")

    return dict.fromkeys(names.split(), warn)


def refused(names: str, advice: str, *, unless: object = None) -> dict[str, Reader[None]]:
    """Fields whose loss would endanger data or isolation, or change what a resource means."""

    def refuse(at: Place) -> None:
        if _asks_for_something(at, unless):
            raise ValueError(f"is not supported. {advice}")

    return dict.fromkeys(names.split(), refuse)


def _asks_for_something(at: Place, usual: object) -> bool:
    if isinstance(usual, bool) and at.text:
        return values.BOOLEANS.get(at.text.lower()) != usual
    return bool(at.node.value) and (usual is None or at.text != str(usual))


def read_struct(struct: type[S], at: Place) -> S:
    fields, readers = _layout(struct)
    own = _RULES.get(struct)
    keys = values.entries(at)
    found, failed = {}, set()
    for key in keys:
        name = key if key in readers else _unknown(at, key, struct)
        # A misspelt field is read as what was meant, so that it causes no second error.
        if name is None or (name != key and name in keys):
            continue
        if at[key].given or at[key].node.repeats:
            try:
                found[name] = read(at[key], readers[name])
            except Reported:
                failed.add(name)
    # A refused field may well stand in for a required one.
    if failed <= fields.keys():
        for name, field in fields.items():
            if field.required and name not in found and name not in failed:
                at[name].error("is required. Add it")
                failed.add(name)
    if failed:
        raise Reported
    value = struct(**{field.name: found[name] for name, field in fields.items() if name in found})
    finished: S | None = own.finish(value, at) if own and own.finish else None
    return value if finished is None else finished


def _unknown(at: Place, key: str, struct: type[Struct]) -> str | None:
    """Report a field that nobody has, and return the one that was probably meant."""
    fields, readers = _layout(struct)
    if near := nearest(key, readers):
        place, hint = at[key], f"Did you mean {near}?"
    else:
        place = at.unnamed(key) if struct in _RULES and _RULES[struct].secret else at[key]
        names = ", ".join(fields) or "none"
        hint = f"Check its indentation, or remove it. The fields here: {names}"
    place.error(f"unknown field. {hint}")
    return near if near in fields else None


@cache
def _layout(struct: type[Struct]) -> tuple[dict[str, structs.FieldInfo], dict[str, Reader[Any]]]:
    """A struct's fields, and a reader for each name that may appear in it."""
    readers: dict[str, Reader[Any]] = {}
    for base in reversed(struct.__mro__):
        with suppress(KeyError):
            readers |= _RULES[base].others | _RULES[base].readers
    fields = {field.encode_name: field for field in structs.fields(struct)}
    for name, field in fields.items():
        if name not in readers:
            readers[name] = reader_of(field.type)
    return fields, readers


_SCALARS: dict[type, Reader[Any]] = {
    str: values.text,
    bool: values.boolean,
    int: values.integer(),
    float: values.number,
}


def reader_of(kind: Any) -> Reader[Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in {Union, UnionType}:
        (only,) = (argument for argument in arguments if argument is not NoneType)
        return reader_of(only)
    if origin is Literal:
        return values.choice(*arguments)
    if origin is tuple:
        return values.list_of(reader_of(arguments[0]))
    return _SCALARS.get(kind) or partial(read_struct, kind)


def write(value: Any) -> Any:
    """Plain data, with defaults filled in. Like kubectl, it leaves out those that are empty."""
    match value:
        case Struct():
            fields, _ = _layout(type(value))
            pairs = ((field, getattr(value, field.name)) for field in fields.values())
            return {f.encode_name: write(v) for f, v in pairs if not _is_empty_default(f, v)}
        case tuple():
            return [write(item) for item in value]
        case dict():
            return {key: write(item) for key, item in value.items()}
        case bytes():
            return b64encode(value).decode()
        case float() if value.is_integer() and abs(value) <= values.INT32:
            return int(value)
    return value


def _is_empty_default(field: structs.FieldInfo, value: object) -> bool:
    if value == {}:
        return field.default is not None
    return (value is False or value in (None, "", ())) and value == field.default
